# From the root of the repository:
#   docker build -f docker/Dockerfile -t gpuboost .
#   docker run --rm --gpus all gpuboost

# 13 or 12.
ARG CUDA=13

# The libraries come as wheels, so the smallest of NVIDIA's images is enough.
FROM nvidia/cuda:12.9.1-base-ubuntu24.04 AS cuda12
FROM nvidia/cuda:13.0.2-base-ubuntu24.04 AS cuda13
FROM cuda${CUDA}

# Ubuntu keeps pip out of its own Python, hence the virtual environment.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1

ARG CUDA
# yes or no. Only tree_engine="library" needs cuML.
ARG CUML=yes
WORKDIR /opt/gpuboost

# These are gigabytes, so they get a layer that a change to the source leaves alone.
COPY docker/*.txt ./
RUN case "$CUML" in \
        yes) ln -s "cuda$CUDA-cuml.txt" requirements.txt ;; \
        no) ln -s "cuda$CUDA.txt" requirements.txt ;; \
        *) echo "CUML must be yes or no, not '$CUML'." >&2; exit 1 ;; \
    esac \
    && pip install --only-binary :all: -r requirements.txt

# Naming the requirements again keeps pip from upgrading past what they allow.
COPY pyproject.toml README.md LICENSE ./
COPY gpuboost gpuboost
RUN pip install -r requirements.txt ".[cli,onnx]"

# Kernels are compiled on first use. Any user may cache them, so that `docker run --user` works.
RUN install -d -m 1777 /var/cache/gpuboost
COPY docker/entrypoint /usr/local/bin/
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint"]

# Ubuntu's own user "ubuntu", by number so that an orchestrator can tell that it is not root.
USER 1000:1000
WORKDIR /home/ubuntu
CMD ["check"]
