"""Tools for writing rule files: a first policy, the formatter, the language server and the lexer."""
