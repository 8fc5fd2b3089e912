# One image for the hub and the worker: docker build -f deploy/Dockerfile -t mammofed:0.3.0 .
FROM python:3.14-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/mammofed \
    && /opt/mammofed/bin/pip install --no-cache-dir /source

FROM python:3.14-slim-trixie
# The hub's own Redis, and the client programs that back PostgreSQL up.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home mammofed
COPY --from=build /opt/mammofed /opt/mammofed
ENV PATH=/opt/mammofed/bin:$PATH \
    HOME=/data \
    MAMMOFED_HOME=/data/hub \
    MAMMOFED_SITE_HOME=/data/site \
    MAMMOFED_HOST=0.0.0.0
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["mammofed"]
CMD ["hub"]
