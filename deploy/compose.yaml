# A hub behind nginx, on PostgreSQL. Its Redis stays inside, so hospitals need only port 443.
name: mammofed

services:
  hub:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: mammofed:0.3.0
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      MAMMOFED_URL: ${MAMMOFED_URL:?Set it to the https address of the hub}
      MAMMOFED_HOST: 127.0.0.1
      MAMMOFED_WEB_PROCESSES: ${MAMMOFED_WEB_PROCESSES:-2}
      DATABASE_URL: postgresql://mammofed:${POSTGRES_PASSWORD:?Set it to letters and digits}@database/mammofed
    env_file:
      - path: .env
        required: false
    volumes:
      - hub:/data
    # nginx shares this container's network, so its port is published here.
    ports:
      - "443:443"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 2m
    depends_on:
      database:
        condition: service_healthy

  nginx:
    image: nginx:1.28
    restart: unless-stopped
    network_mode: service:hub
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ${TLS_FOLDER:?Set it to the folder with hub.crt and hub.key}:/etc/mammofed/tls:ro
    depends_on:
      hub:
        condition: service_started
        restart: true

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mammofed
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, mammofed]
      interval: 5s

volumes:
  hub:
  database:
