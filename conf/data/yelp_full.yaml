# @package _global_
# 700,000 whole Yelp reviews with 1 to 5 stars (Zhang, Zhao and LeCun, 2015).
data:
  path: null  # a local file, folder or archive in place of the download
  unlabelled_path: null  # more texts, for a teacher to label
  batch_size: 64
  source:
    _target_: lightning_attnsent.data.published.YelpReviews
    path: ${..path}
    unlabelled_path: ${..unlabelled_path}
    url: https://s3.amazonaws.com/fast-ai-nlp/yelp_review_full_csv.tgz
    sha256: 56006b0a17a370f1e366504b1f2c3e3754e4a3dda17d3e718a885c552869a559
    rows: [650000, 50000]

optimizer:
  lr: 0.006  # twice the batch, twice the rate
