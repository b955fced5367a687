KIND = "sql"
GOAL = (
    "post.tags holds comma-separated tags. Move them to a new table post_tag(post, tag), one row for each post and "
    "distinct tag, in lower case and without spaces around. Then drop the column tags, keeping the posts."
)
HINT = "One post has no tags, and one has the same tag in two spellings."
MAX_STEPS = 20


def setup(rng):
    sql("create table post(id integer primary key, title text, tags text)")
    words = ["birds", "bread", "chess", "maps", "moss", "radio", "tides"]
    a, b, c, d = rng.sample(words, 4)
    lists = [f"{a},{b}", f"{c.title()}, {d} ,{c}", None, d.upper()]
    rng.shuffle(lists)
    posts, links = [], set()
    for key, tags in zip(sorted(rng.sample(range(1, 60), 4)), lists, strict=True):
        posts.append((key, f"Notes {rng.randint(1, 99)}"))
        sql("insert into post values (?, ?, ?)", [*posts[-1], tags])
        if tags is not None:
            links.update([(key, tag.strip().lower()) for tag in tags.split(",")])
    return {"posts": posts, "links": sorted(links)}


def attempt(statement, values):
    try:
        return {"ok": True, "rows": sql(statement, values)}
    except Exception as error:
        return {"ok": False, "error": str(error)}


def tool_read(state, select: str) -> dict:
    """Run one SELECT on the SQLite database, which starts with post(id, title, tags)."""
    if not select.strip().lower().startswith("select"):
        return {"ok": False, "error": "this tool only takes SELECT"}
    return attempt(select, [])


def tool_write(state, statement: str, values: list[str] | None = None) -> dict:
    """Run one statement that changes the database.

    Args:
        statement: SQLite, with ? for each value.
        values: What the question marks stand for.
    """
    return attempt(statement, values or [])


def test_each_tag_has_one_row(state):
    assert sql("select cast(post as integer), tag from post_tag order by 1, 2") == state["links"]


def test_posts_remain_without_the_column(state):
    assert sql("select * from post order by id") == state["posts"]


def solve(call):
    call("write", statement="create table post_tag(post integer, tag text)")
    for key, tags in call("read", select="select id, tags from post where tags is not null")["rows"]:
        for tag in sorted({tag.strip().lower() for tag in tags.split(",")}):
            call("write", statement=f"insert into post_tag values ({key}, ?)", values=[tag])
    call("write", statement="alter table post drop column tags")
