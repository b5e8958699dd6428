interactions:
  path: log_standard_*SUFFIX*.csv
  random_exposure: log_random_*SUFFIX*.csv
  user: user_id
  item: video_id
  time: date
  label: long_view
  categorical: [tab]
items:
  path: video_features_basic_SUFFIX*.csv
  id: video_id
  released: upload_dt
  categorical: [author_id, music_id, video_type, upload_type, music_type]
  multi_valued: [tag]
  numeric: [video_duration]
users:
  path: user_features_SUFFIX.csv
  id: user_id
  categorical:
    - user_active_degree
    - is_live_streamer
    - is_video_author
    - follow_user_num_range
    - fans_user_num_range
    - friend_user_num_range
timezone: Asia/Shanghai
