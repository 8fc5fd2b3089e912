import click


@click.command("hub")
def start_hub() -> None:
    """Run the hub: migrate, then supervise the web server, Celery with the reconciler, and Redis.

    \b
    MAMMOFED_HOME   database, models and secrets (~/.mammofed/hub)
    MAMMOFED_HOST   address to listen on (127.0.0.1)
    MAMMOFED_PORT   port to listen on (8000)
    MAMMOFED_URL    the hub's public URL, for users and workers
    DATABASE_URL    a PostgreSQL database to use instead of SQLite
    REDIS_URL       a Redis server to use instead of the managed server

    docs/hub.md lists the other settings.
    """
    from federation.hub.launch import run_hub
    from federation.runtime.config import HubConfig

    config = HubConfig.from_environment()
    with run_hub(config) as supervisor:
        click.echo(f"mammofed is at {config.url}. Stop it with Ctrl-C.")
        supervisor.wait_for_shutdown()
