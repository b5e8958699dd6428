# An image with a run's export/ folder inside, or a base path that `ldri push` fills. From the repository's root:
#   docker build -f serving/Dockerfile --build-arg EXPORT=runs/demo/export -t ldri .
FROM tensorflow/serving:2.22.0
ARG EXPORT=runs/demo/export
COPY ${EXPORT} /models/ldri
COPY serving/monitoring.config serving/pin_labels.sh /etc/ldri/
RUN bash /etc/ldri/pin_labels.sh /models/ldri > /etc/ldri/models.config
CMD ["--model_config_file=/etc/ldri/models.config", \
     "--allow_version_labels_for_unavailable_models", \
     "--monitoring_config_file=/etc/ldri/monitoring.config"]
