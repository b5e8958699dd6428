# An image with one export inside. From the repository's root:
#   docker build -f serving/Dockerfile --build-arg EXPORT=runs/demo/export -t ldri .
FROM tensorflow/serving:2.21.0
ARG EXPORT=runs/demo/export
COPY ${EXPORT} /models/ldri
COPY serving/*.config /etc/ldri/
CMD ["--model_config_file=/etc/ldri/models.config", \
     "--enable_batching", "--batching_parameters_file=/etc/ldri/batching.config", \
     "--monitoring_config_file=/etc/ldri/monitoring.config"]
