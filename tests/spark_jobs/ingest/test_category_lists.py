"""A category that is a list or an object gives its first name, and any other stays whole."""

from havana.config.input import InputConfig
from spark_jobs.ingest.raw_input import RawInput, RawTable
from spark_jobs.ingest.row_parsing import parse_rows

LISTS_OF_FOOD = [
    *("{Food,Cafe}", "{Food}", "{{Food,Cafe},{Bar,Pub}}", '{Food,"Bar, Pub"}', "{'Food', 'Cafe'}", " {Food,Cafe} "),
    *("[Food, Cafe]", "[Food]", "['Food' 'Cafe']", "['Food'\n 'Cafe']", '["Food","Cafe"]', "[u'Food', u'Cafe']"),
    *('[["Food", "Cafe"]]', "['Food'; 'Cafe']", "('Food',)", 'c("Food", "Cafe")', "array(['Food'], dtype=object)"),
    *('{"primary": "Food", "alternate": ["Cafe"]}', '{"alternate":["Cafe","Bar"],"primary":"Food"}'),
    *("{primary=Food, alternate=[Cafe]}", "{'primary': Food, 'alternate': [Cafe]}", "{primary -> Food}"),
    *("[{'url': '/categories/1'; 'name': 'Food '}]", '[{"primary": true, "name": "Food"}, {"name": "Cafe"}]'),
    *('[{"alias": "food", "title": "Food"}]', '{"primary": {"id": 1, "name": "Food"}}', '{"en": "Food", "de": "E"}'),
    '[{"shortName": "F", "name": "Food"}]',
]
OTHER_LISTS = {
    '{"Bar, Pub",Cafe}': "Bar, Pub",
    r'{"Bar \"Live\"",Cafe}': 'Bar "Live"',
    "{Men's,Cafe}": "Men's",
    """["Men's", 'Cafe']""": "Men's",
    r"['Men\'s']": "Men's",
    r'["Caf\u00e9"]': "Café",
    r"[u'Caf\xe9']": "Café",
    "[Home (private), Cafe]": "Home (private)",
    '["Bar [old]", "Cafe"]': "Bar [old]",
    "[university, Cafe]": "university",
    "[7, 8]": "7",
}
EMPTY_LISTS = ["{}", "[]", "[ ]", "{NULL}", "[None]", '[""]', '{"primary": null, "alternate": null}', "[{}]"]
PLAIN_NAMES = [
    "Bar, Pub",
    "[Closed] Cafe",
    "Cafe [old]",
    "[A] and [B]",
    "{A} and {B}",
    "Home (private)",
    "(none)",
    "A {b}",
]


def parse_categories(frame):
    rows = frame.selectExpr("*", "0 as file", "string(null) as fault", "false as is_misaligned")
    table = RawTable(rows, {"venue_id": "venue_id", "category": "category"})
    return {row.venue_id: row.category for row in parse_rows(RawInput([], [table], None), InputConfig()).collect()}


def test_extracts_first_name_from_text(spark):
    expected = dict.fromkeys(LISTS_OF_FOOD, "Food") | OTHER_LISTS | dict.fromkeys(EMPTY_LISTS)
    expected |= {name: name for name in PLAIN_NAMES}
    frame = spark.createDataFrame(list(enumerate(expected)), "venue_id int, category string")
    categories = parse_categories(frame)
    assert {text: categories[str(index)] for index, text in enumerate(expected)} == expected


def test_extracts_first_name_from_typed_column(spark):
    expected = {
        "array('Bar, \"Pub\"', 'Cafe')": 'Bar, "Pub"',
        "array(named_struct('id', 1, 'name', 'Food'))": "Food",
        "map('primary', 'Food')": "Food",
        "cast(array() as array<string>)": None,
    }
    frames = {sql: spark.range(1).selectExpr("'v' as venue_id", f"{sql} as category") for sql in expected}
    assert {sql: parse_categories(frame)["v"] for sql, frame in frames.items()} == expected
