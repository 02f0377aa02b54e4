# From the project's root: docker build -f deploy/Dockerfile -t rootcall:0.1.0 .
FROM python:3.13-slim AS build
# Optional parts, such as "aws,bedrock".
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/rootcall \
 && /opt/rootcall/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.13-slim
# For clones under `packs.git`.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --home-dir /var/lib/rootcall --shell /usr/sbin/nologin rootcall \
 && install -d -o rootcall -g rootcall -m 700 /var/lib/rootcall
COPY --from=build /opt/rootcall /opt/rootcall
ENV PATH=/opt/rootcall/bin:$PATH ROOTCALL_HOME=/var/lib/rootcall
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/rootcall
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8080/readyz')"]
ENTRYPOINT ["rootcall"]
CMD ["serve", "--host", "0.0.0.0"]
