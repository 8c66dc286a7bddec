"""The formats of data files, one to a module. `fairlogic.data.files` chooses among them."""
