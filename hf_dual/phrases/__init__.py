"""The links between the words of translated sentences, the phrases that those give, and new pairs made of them."""
