# @package _global_
# 598,000 whole Yelp reviews in two classes (Zhang, Zhao and LeCun, 2015).
data:
  path: null  # a local file, folder or archive in place of the download
  unlabelled_path: null  # more texts, for a teacher to label
  batch_size: 64
  source:
    _target_: lightning_attnsent.data.published.YelpReviews
    path: ${..path}
    unlabelled_path: ${..unlabelled_path}
    url: https://s3.amazonaws.com/fast-ai-nlp/yelp_review_polarity_csv.tgz
    sha256: 528f22e286cad085948acbc3bea7e58188416546b0e364d0ae4ca0ce666abe35
    rows: [560000, 38000]
    names: [negative, positive]

optimizer:
  lr: 0.006  # twice the batch, twice the rate
