"""The formats of data files, one to a module. `fairlogic.data.opening` chooses among them."""
