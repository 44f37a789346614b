FROM python:3.11-slim-trixie

# For `onceward backup` and `restore`. It must be at least as new as the server.
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client-17 \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv \
    && useradd --uid 10001 --create-home onceward \
    && install -d -o onceward /var/lib/onceward

COPY . /src
RUN UV_PROJECT_ENVIRONMENT=/opt/onceward \
    uv sync --project /src --locked --no-default-groups --no-editable --no-cache

ENV PATH=/opt/onceward/bin:$PATH ONCEWARD_HOME=/var/lib/onceward
USER 10001
# So that a relative path, such as a backup's, is writable and outlives the container.
WORKDIR /var/lib/onceward
VOLUME /var/lib/onceward
EXPOSE 8000 2525
ENTRYPOINT ["onceward"]
CMD ["serve", "--host", "0.0.0.0"]
