# One image for all five services and the workbench. compose.yaml fills these arguments from .env.
ARG REGISTRY_PREFIX=

FROM ${REGISTRY_PREFIX}node:24-bookworm-slim AS node

FROM ${REGISTRY_PREFIX}python:3.12-slim-bookworm

ARG DEBIAN_MIRROR=
# More Debian packages for the agents' commands, which cannot install any themselves.
ARG PACKAGES=
RUN if [ -n "$DEBIAN_MIRROR" ]; then \
        sed -i "s|http://deb.debian.org|$DEBIAN_MIRROR|" /etc/apt/sources.list.d/debian.sources; \
    fi \
    && apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl file git jq less make \
        openssh-client patch procps ripgrep tini tmux tzdata unzip xz-utils zip $PACKAGES \
    && rm -rf /var/lib/apt/lists/*

COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx

# uv.lock names PyPI's own addresses. Exported with its hashes, it installs from any index.
ARG PACKAGE_INDEX=https://pypi.org/simple
ARG UV_DEFAULT_INDEX=$PACKAGE_INDEX
ARG UV_COMPILE_BYTECODE=1
ARG UV_NO_CACHE=1
# `speech` adds local speech models.
ARG EXTRAS=
WORKDIR /usr/src/clawbus
COPY pyproject.toml uv.lock ./
RUN pip install --no-cache-dir --index-url "$PACKAGE_INDEX" uv \
    && uv venv /opt/clawbus \
    && uv export --quiet --frozen --no-dev --no-emit-project ${EXTRAS:+--extra $EXTRAS} \
        --output-file requirements.txt \
    && uv pip install --python /opt/clawbus --require-hashes --requirements requirements.txt

# The agents' pip and uv use the same index.
RUN if [ "$PACKAGE_INDEX" != https://pypi.org/simple ]; then \
        pip config --global set global.index-url "$PACKAGE_INDEX" \
        && mkdir -p /etc/uv && printf '[[index]]\nurl = "%s"\ndefault = true\n' "$PACKAGE_INDEX" >/etc/uv/uv.toml; \
    fi

COPY . .
RUN uv pip install --python /opt/clawbus --no-deps . \
    && ln -s /opt/clawbus/bin/clawbus /usr/local/bin/ \
    && install scripts/container-init /usr/local/bin/

# The services run with the host user's id, so that the home stays theirs. USER_ID wins; LOGIN is a
# guess, either an id or /run/user/<id>, and is never taken for root.
ARG USER_ID=
ARG LOGIN=
RUN id="${LOGIN##*/}"; case "$id" in '' | 0 | *[!0-9]*) id=1000 ;; esac; id="${USER_ID:-$id}" \
    && groupadd --non-unique --gid "$id" clawbus \
    && useradd --non-unique --no-log-init --create-home --uid "$id" --gid clawbus clawbus \
    && install -d -o clawbus -g clawbus -m 700 /clawbus /home/clawbus/.cache

ENV CLAWBUS_HOME=/clawbus PYTHONUNBUFFERED=1
USER clawbus
WORKDIR /clawbus
EXPOSE 18789
ENTRYPOINT ["tini", "--"]
CMD ["clawbus", "--help"]
