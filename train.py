"""python train.py model=gru_bahdanau data=yelp trainer=gpu"""

from lightning_attnsent.integrations.app import main

if __name__ == "__main__":
    main()
