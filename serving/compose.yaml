# TF Serving on the folder that `ldri push --to` fills:
#   BASE=/absolute/path docker compose -f serving/compose.yaml up
services:
  ldri:
    image: tensorflow/serving:2.22.0
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      # At the same path inside, because the generated models.config names it.
      - "${BASE:?set BASE to the absolute base path}:${BASE}:ro"
      - "./:/etc/ldri:ro"
    command:
      - --model_config_file=${BASE}/models.config
      - --model_config_file_poll_wait_seconds=5
      - --allow_version_labels_for_unavailable_models
      - --monitoring_config_file=/etc/ldri/monitoring.config
    restart: unless-stopped
