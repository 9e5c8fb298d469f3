"""From a DataFrame to an explained prediction. Needs pandas."""

from importlib.resources import files

import pandas as pd
from sklearn.model_selection import train_test_split

from lightning_attnsent import SentimentClassifier

# The bundled sample is model-written and model-labelled. Read your own reviews here.
reviews = pd.read_csv(str(files("lightning_attnsent.sample") / "sample.csv"))
train, test = train_test_split(reviews, stratify=reviews["label"], random_state=0)

model = SentimentClassifier(seed=0).fit(train["text"], train["label"])
print(f"Accuracy on unseen rows: {model.score(test['text'], test['label']):.3f}")

explanation = model.explain("Lovely staff, but the soup was cold and bland")
print(f"Prediction: {explanation.prediction.label}, {explanation.prediction.confidence:.0%} sure")
for start, end, weight in explanation.words:  # a positive weight speaks for the prediction
    print(f"{explanation.text[start:end]:>10} {weight:+.2f}")

model.save("model.ckpt")  # for Predictor.load and every attnsent command
