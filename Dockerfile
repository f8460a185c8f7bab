FROM python:3.11.14-slim-trixie AS build
RUN python -m venv /opt/steadyhand
WORKDIR /source
COPY . .
RUN /opt/steadyhand/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11.14-slim-trixie
RUN useradd --uid 10001 --home-dir /var/lib/steadyhand --create-home steadyhand
COPY --from=build /opt/steadyhand /opt/steadyhand
ENV PATH=/opt/steadyhand/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    STEADYHAND_HOME=/var/lib/steadyhand
USER 10001
WORKDIR /desk
ENTRYPOINT ["steadyhand"]
CMD ["--help"]
