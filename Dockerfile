FROM python:3.15-slim-trixie AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/letopis uv sync --frozen --no-dev --no-editable --compile-bytecode

# For the profile `cluster`, as pgbouncer's makers publish no image.
FROM debian:bookworm-slim AS pgbouncer
RUN apt-get update && apt-get install -y --no-install-recommends pgbouncer \
    && rm -rf /var/lib/apt/lists/*
COPY config/pgbouncer.ini /etc/pgbouncer/pgbouncer.ini
USER postgres
HEALTHCHECK --interval=5s CMD ["bash", "-c", "</dev/tcp/127.0.0.1/6432"]
CMD ["sh", "-c", "printf '\"letopis\" \"%s\"\\n' \"$POSTGRES_PASSWORD\" >/tmp/users.txt && exec /usr/sbin/pgbouncer /etc/pgbouncer/pgbouncer.ini"]

FROM python:3.15-slim-trixie AS letopis
RUN useradd --uid 10001 --create-home letopis
COPY --from=build /opt/letopis /opt/letopis
ENV PATH=/opt/letopis/bin:$PATH HOST=0.0.0.0
USER 10001
WORKDIR /home/letopis
EXPOSE 4010
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:4010/readyz', timeout=5)"]
ENTRYPOINT ["letopis"]
CMD ["serve"]
