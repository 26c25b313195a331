"""The processes of `webmine up`: the supervisor, the web server, the scheduler and the workers."""
