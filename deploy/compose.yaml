# webmine with PostgreSQL, Redis and Caddy. Set WEBMINE_URL and POSTGRES_PASSWORD in a file `.env` beside this one.
name: webmine

services:
  webmine:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    environment:
      WEBMINE_URL: ${WEBMINE_URL:?set it to the public URL, as in https://webmine.example.com}
      DATABASE_URL: postgresql://webmine:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres:5432/webmine
      REDIS_URL: redis://redis:6379/0
    volumes:
      - home:/var/lib/webmine
      - cache:/var/cache/webmine
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: webmine
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, webmine]
      interval: 5s
      start_period: 1m

  # Jobs are rows in PostgreSQL, so Redis needs no persistence.
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  caddy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      WEBMINE_URL: ${WEBMINE_URL}
      WEBMINE_UPSTREAM: webmine:8000
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  home:
  cache:
  database:
  certificates:
