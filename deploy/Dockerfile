# From the root of a checkout: docker build -f deploy/Dockerfile -t webmine .
FROM python:3.15-slim

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[s3]"
RUN useradd --system --uid 800 --home-dir /var/lib/webmine webmine \
    && install -d -o webmine -m 700 /var/lib/webmine /var/cache/webmine

USER webmine
ENV WEBMINE_HOME=/var/lib/webmine WEBMINE_CACHE=/var/cache/webmine
VOLUME ["/var/lib/webmine", "/var/cache/webmine"]
EXPOSE 8000
HEALTHCHECK --start-period=3m CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["webmine", "up", "--host", "0.0.0.0", "--no-browser"]
