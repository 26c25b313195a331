"""The WSGI application that gunicorn serves."""

from django.core.handlers.wsgi import WSGIHandler

from webmine.infra.startup import set_up_django

set_up_django()
application = WSGIHandler()
