# Chosen by the embeddings that bring their own tokenizer.
_target_: lightning_attnsent.text.pretrained.HubTokenizer
name: ${embedding.name}
revision: ${embedding.revision}
