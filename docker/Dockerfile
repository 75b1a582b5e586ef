# From the checkout: docker build -f docker/Dockerfile --target cpu|gpu .

# Any glibc image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim
# The model inside: bundled or torchvision.
ARG MODEL=bundled

FROM ${BASE} AS builder
# pip has an environment of its own, which stays behind.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/fcos
ENV PATH=/opt/pip/bin:$PATH PIP_PYTHON=/opt/fcos/bin/python PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY pyproject.toml constraints.txt docker/requirements.py ./

FROM builder AS cpu-packages
RUN python3 requirements.py cpu >requirements.txt \
    && pip install -r requirements.txt -c constraints.txt

FROM builder AS gpu-packages
RUN python3 requirements.py gpu cuda >requirements.txt \
    && pip install -r requirements.txt -c constraints.txt

FROM builder AS code
COPY . .
# The model gets a layer of its own, so keep it out of the package.
RUN rm -rf weights && pip install --no-deps . && chmod -R a+rX /opt/fcos

FROM builder AS model-bundled
COPY weights/model /model

FROM builder AS model-torchvision
RUN python3 requirements.py cpu train >requirements.txt \
    && pip install -r requirements.txt -c constraints.txt
COPY --from=code /opt/fcos /opt/fcos
RUN /opt/fcos/bin/fcos export torchvision --out /model

FROM model-${MODEL} AS model
# A checkout made under a strict umask must still be readable by the service's user.
RUN chmod -R a+rX /model

FROM ${BASE} AS runtime
ENV PATH=/opt/fcos/bin:$PATH \
    FCOS_HOST=0.0.0.0 FCOS_PORT=8000 FCOS_MODEL=/model FCOS_LOG_FORMAT=json
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
# http.client, because urllib would send the check to any HTTP_PROXY that Docker passes in.
HEALTHCHECK --interval=5s --timeout=5s --start-period=120s CMD ["python", "-S", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['FCOS_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["fcos"]
CMD ["serve"]

# CUDA and cuDNN come as wheels, and the host lends its driver: no CUDA base image is needed.
FROM runtime AS gpu
ENV FCOS_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=gpu-packages /opt/fcos /opt/fcos
COPY --from=model /model /model
COPY --from=code /opt/fcos /opt/fcos

# Last, so that it is the default target.
FROM runtime AS cpu
ENV FCOS_DEVICE=cpu
COPY --from=cpu-packages /opt/fcos /opt/fcos
COPY --from=model /model /model
COPY --from=code /opt/fcos /opt/fcos
