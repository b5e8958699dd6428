# A Dataflow worker with the package installed. The Python and Beam versions must be the launcher's.
#   docker build -f pipeline/Dockerfile -t IMAGE .
FROM apache/beam_python3.14_sdk:2.79.0
COPY pyproject.toml setup.py constraints.txt README.md LICENSE /src/
COPY ldri_tf /src/ldri_tf
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[gcp,audio]"
ENTRYPOINT ["/opt/apache/beam/boot"]
