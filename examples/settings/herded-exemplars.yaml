# Exemplars are mixed with the new images by their numbers, as in the papers.
exemplar_share: natural
