"""`verify`: the conditions under which a model is proved fair."""
