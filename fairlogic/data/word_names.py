"""Given names and surnames that are also everyday English words, as in "Greg will mark exams"."""

_WORDS = """
    amber angel april art ash august autumn baker banks barber bell bill bishop black bob booker brook brown
    buck bud carol carpenter carter chance charity chase chip chuck clay cliff cook crystal daisy dale dawn
    day dean destiny diamond don drew duke earl ebony faith fields fisher ford foster fox frank gene glen
    grace grant gray green guy harmony hall harper hazel heather hill holly hope hunt hunter iris ivy jack
    jade joy king lance lane lee lily long love major mark mason max may melody miles miller nick page pat
    pearl penny porter precious price ray reed rice rich rob robin rod rose ruby sage sandy skip sky smith
    stone sue summer sun violet wade walker ward warren west white will wood young
"""

# In lower case, such a word is taken for a name only if nothing else in its text names a person.
# Any other term is a name wherever it stands, since one that is left in a text could hide a gap.
WORD_NAMES = frozenset(_WORDS.split())
