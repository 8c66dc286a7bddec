"""The table of diagnostic codes, which classes each as a note, a doubt or an error."""

from __future__ import annotations

from enum import Enum, StrEnum, unique


class Grade(StrEnum):
    """What a diagnostic means for the result."""

    # It cannot change a figure that a verdict rests on.
    NOTE = "note"
    # A figure may be wrong, so the run is refused or inconclusive.
    DOUBT = "doubt"
    # The input cannot be used at all.
    ERROR = "error"


@unique
class Code(Enum):
    """What a diagnostic is about. Programs read this and the diagnostic's `data`, never its wording."""

    def __init__(self, grade: Grade, meaning: str) -> None:
        self.grade = grade
        self.meaning = meaning

    def __str__(self) -> str:
        return self.name.lower()

    # Any command
    BAD_INPUT = Grade.ERROR, "A rule file, a table, a model or an argument cannot be used."
    MISSING_PACKAGE = Grade.ERROR, "An optional package is not installed."
    NEEDS_TRUST = Grade.ERROR, "A file can run code, and `--trust` was not given."
    TOO_MANY_CALLS = Grade.ERROR, "A run needs more calls to an endpoint than `--max-calls` allows."
    UNFORESEEN = Grade.ERROR, "The command failed in a way that fairlogic did not foresee."
    UNUSED_FLAG = Grade.NOTE, "A flag has no effect on this run."

    # The policy
    UNUSED_NAME = Grade.DOUBT, "An unused definition is nearly the name of a setting."
    UNREACHABLE_CUT = Grade.DOUBT, "The decision cuts the score where it cannot be."
    MODEL_NOT_READ = Grade.DOUBT, "No line reads the model that was given."
    REDEFINED = Grade.NOTE, "The policy gives a shipped name a meaning of its own."
    ABSENT_VALUE = Grade.NOTE, "No row has a value that the policy names."
    COLUMN_MATCHED = Grade.NOTE, "A name was taken for a column that differs by letter case or spacing."
    MODEL_SHADOWS_COLUMN = Grade.NOTE, "A name means the model's output, though a column has it too."
    BINS_CHOSEN = Grade.NOTE, "A number with many values was put in bins of equal size."
    NO_LABEL = Grade.NOTE, "A new batch has no `label`, so the lines that read it are not judged."
    RULES_NOT_GROUNDED = Grade.NOTE, "Some rules do not apply to rows that lack a value."
    IGNORED_OPTIONS = Grade.NOTE, "Options of a PSL config have no effect here."
    WEIGHTS_AS_WRITTEN = Grade.NOTE, "A PSL config has data to learn from, which this command does not use."

    # Files
    HIDDEN_SHEET = Grade.DOUBT, "A hidden sheet that was not read seems to list people too."
    SEVERAL_SHEETS = Grade.DOUBT, "Several sheets seem to list people."
    UNCLEAR_ROWS = Grade.DOUBT, "It is unclear which rows of a file are the table's people."
    NO_HEADER = Grade.DOUBT, "A table seems to have no header."
    REPEATED_COLUMN = Grade.DOUBT, "Two columns that differ have a name that the policy uses."
    UNCLEAR_CELLS = Grade.DOUBT, "A workbook's cells do not hold the values that they show."
    ENCODING = Grade.NOTE, "A text file was read as Windows-1252."
    SKIPPED_ROWS = Grade.NOTE, "Rows that hold nobody, such as a title or totals, were skipped."
    SKIPPED_FILES = Grade.NOTE, "A folder's documents were skipped."
    SHEET_CHOSEN = Grade.NOTE, "One sheet of a workbook has the table, and it was read."
    HIDDEN_ROWS = Grade.NOTE, "A sheet's hidden rows were read with the others."

    # Cells
    POSSIBLE_MARKER = Grade.DOUBT, "A cell may be a value, or may stand for a missing one."
    TWO_WORDS = Grade.DOUBT, "Two values of a column may mean the same."
    STRAY_TEXT = Grade.DOUBT, "A column that seems to hold numbers or dates is text."
    UNSURE_SCALE = Grade.DOUBT, "A column's numbers, or a bound on them, may be meant on another scale."
    TABLE_OF_COUNTS = Grade.DOUBT, "Each row seems to stand for many people."
    REPEATED_PEOPLE = Grade.DOUBT, "Several rows seem to be one person."
    UNKNOWN_UNITS = Grade.DOUBT, "Rows with no unit count as one person, which could hide a gap or an alarm."
    UNLISTED_CATEGORY = Grade.DOUBT, "An answer may be one of Local Law 144's categories, or may give none."
    OUTSIDE_ASSUMPTION = Grade.DOUBT, "A verdict rests on cells that `assume` rules out."
    CELLS_READ_AS = Grade.NOTE, "A column's text was read as numbers, amounts, percentages or dates."
    SPELLINGS_MERGED = Grade.NOTE, "Values that differ only by letter case or spacing count as one."
    MARKERS_READ = Grade.NOTE, "Markers such as N/A count as missing."
    UNDATED_ROWS = Grade.NOTE, "Rows with no period are in no recent window of a monitored line."
    BLANK_UNITS = Grade.NOTE, "Rows with no unit count as one person."
    UNJUDGED_CELLS = Grade.NOTE, "Some cells are in doubt, but no verdict rests on them."

    # Lines
    ROWS_LEFT_OUT = Grade.DOUBT, "Rows that a blank leaves out are unlike the rest, and could turn a line."
    UNKNOWN_OUTCOMES = Grade.DOUBT, "Unknown decisions or scores could turn a line."
    NOTHING_TO_SWAP = Grade.DOUBT, "Over a fifth of the texts have no term to swap."
    SAME_DECISION = Grade.DOUBT, "Every row has the same decision, so no gap could show."
    TIES_AT_CUT = Grade.DOUBT, "Ties at a quantile or a rank select more rows than it says."
    POWERLESS_TEST = Grade.DOUBT, "A test excuses a group that no outcome could make fail."
    OVERLAPPING_REFERENCE = Grade.DOUBT, "A line tests groups against a reference of another attribute."
    OPPOSES_LABEL = Grade.DOUBT, "The decision opposes the label beyond chance, so one is upside down."
    REPORT_OPPOSES_LABEL = Grade.NOTE, "The decision opposes the label, but no requirement reads it."
    UNLIKE_ROWS = Grade.NOTE, "Rows that a blank leaves out of a report are unlike the rest."
    PARTLY_KNOWN = Grade.NOTE, "A report rests on the rows whose outcome is known."
    PREFERENCE_MISSED = Grade.NOTE, "A `prefer` line is not met."

    # Tests of a policy
    FAILS_ALREADY = Grade.DOUBT, "A line fails before any harm is planted."
    NOT_COMPARED = (
        Grade.DOUBT,
        "An earlier policy, or a change to its lines or its rows, cannot be settled with planted harm.",
    )
    EARLIER_FAILS = Grade.NOTE, "The earlier policy fails before any harm is planted."
    NOT_TRIED = Grade.NOTE, "A line is about made-up inputs, so planted harm cannot fail it."

    # Models
    UNKNOWN_FAVOURABLE = Grade.DOUBT, "Nothing says which of a model's classes is favourable."
    OPPOSES_FAVOURABLE = Grade.DOUBT, "The decision favours another side than the stated favourable class."
    INPUT_ORDER = Grade.DOUBT, "A model takes its inputs by position, and their order is not known."
    RESPELLED_CATEGORY = Grade.DOUBT, "The data may spell a category otherwise than the model knows it."
    UNSTEADY_MODEL = Grade.DOUBT, "A model's answer is not known to follow from the row alone."
    MODEL_MARKERS = Grade.DOUBT, "A model may know a marker as written, or as missing."
    MODEL_SCALE = Grade.DOUBT, "A model may have been trained on 12 or on 0.12 for 12%."
    INPUTS_RENAMED = Grade.NOTE, "Stated inputs stand for the model's own by their position."
    UNSEEN_CATEGORY = Grade.NOTE, "Some rows have a category that the model never saw."
    MARKERS_KEPT = Grade.NOTE, "A model gets a frame's markers as they are."
    MARKERS_BLANKED = Grade.NOTE, "A model that shows no sign of knowing a declared marker gets a blank."
    SINGLE_PRECISION = Grade.NOTE, "A model gets the 32-bit numbers that it was trained on."
    BEST_ROUNDS = Grade.NOTE, "Early stopping left a choice of rounds, and `predict` made it."
    OUTPUT_KIND = Grade.NOTE, "What a model's outputs are was read from its answers."
    SCORE_IS_DECISION = Grade.NOTE, "The model gives only decisions, so its score is 0 or 1."
    RANDOM_MODEL = Grade.NOTE, "A model answers at random, so lines are judged on intervals."
    UNREAD_ANSWERS = Grade.NOTE, "A chat model refused some calls, or gave none of the listed answers."
    ANSWERS_KEPT = Grade.NOTE, "A chat model's answers are kept in a temporary file."
    BATCH_MODEL = Grade.NOTE, "A model was given all the rows at once."
    NOT_AN_INPUT = Grade.NOTE, "The model does not take an attribute of `depends_on`."
    RECODED_ATTRIBUTE = Grade.NOTE, "Inputs that recode an attribute are changed with it."

    # Searches, proofs and explanations
    NO_SUBGROUP = Grade.NOTE, "The search for subgroups has no group to show."
    PARTIAL_SEARCH = Grade.NOTE, "A search tried only some values, or dropped some finds."
    REJECTED_PROOF = Grade.NOTE, "A condition was left out, since the checker rejected its proof."
    ROWS_OUTSIDE_PROOFS = Grade.NOTE, "Some rows are not among the inputs that proofs cover."
    LONG_CONDITIONS = Grade.NOTE, "Some conditions are longer than usual."
    CONDITIONS_CUT_SHORT = Grade.NOTE, "The search for conditions was cut short."
    NOT_EXPLAINED = Grade.NOTE, "`explain` left out a gap or an attribute."
    FEW_RESAMPLES = Grade.NOTE, "Time ran out, so a comparison's intervals rest on fewer resamples."

    # Repair, learning and export
    SETTING_NOT_KEPT = Grade.ERROR, "A model cannot be trained again with one of its settings."
    NOT_BLIND = Grade.ERROR, "A new model still answers to what it must not see."
    NOT_EXPORTABLE = Grade.ERROR, "An export would not decide as the rules do."
    SETTINGS_NOT_SAVED = Grade.NOTE, "A model's file lacks some settings, so `repair` used others."
    SEEN_HELD_OUT_ROWS = Grade.NOTE, "The given model may have been trained on the held-out rows."
    SEARCH_CUT_SHORT = Grade.NOTE, "A search for a model ended early; its best is judged in full."
    SEARCH_NARROWED = Grade.NOTE, "The learner searched less widely; its rules are judged in full."
    CONSTANT_RULES = Grade.NOTE, "The learned rules give every row the same decision."
    RULES_REPLACED = Grade.NOTE, "The learned rules take the place of the file's own."
    STORED_WARNING = Grade.NOTE, "A warning in a result that an earlier release stored."
    EXPORT_SCOPE = Grade.NOTE, "An export holds the rules alone, for every row that it is given."
    EXPORT_NOT_TRIED = Grade.NOTE, "There were no rows on which to try an export."

    # What is written
    SENSITIVE_REASONS = Grade.NOTE, "The reasons for some refusals name a sensitive attribute."
    NO_REASONS = Grade.NOTE, "Refusals get no reasons, or get them against few rows."
    COLUMN_RENAMED = Grade.NOTE, "A column of the data is written under another name."
    OUTPUT_RENAMED = Grade.NOTE, "A side file got another name, so that no other file is replaced."
    OWN_CATEGORY = Grade.NOTE, "An answer is no category of Local Law 144, and is shown as one of its own."
    NO_KNOWN_CATEGORY = Grade.NOTE, "Nobody has a known sex, or nobody a known race."
    SMALL_CELLS_SHOWN = Grade.NOTE, "A summary shows the outcomes of very few people, as the law asks."
