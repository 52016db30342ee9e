"""Results and tools of real libraries, which `make test-libraries` installs."""

import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import bson
import django
import duckdb
import httpx
import pandas as pd
import peewee
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
import sqlmodel
from django.conf import settings
from django.db import connection, models
from pydantic import BaseModel
from sqlalchemy import orm

from tests.tools.running import answer, offered, run, written
from turnwire import SetupError
from turnwire_executor.toolbox import open_module

ROWS = [{"id": 1, "day": "2026-03-14"}, {"id": 2, "day": None}]
COLUMNS = {"id": [1, 2], "day": [date(2026, 3, 14), None]}
SALES = pd.DataFrame({"city": ["Oban", "Oban", "Ayr"], "total": [1, 2, 4]})


class Shipment(BaseModel):
    sent: datetime


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: pd.DataFrame(COLUMNS), ROWS),
        (lambda: pd.DataFrame(COLUMNS).set_index("id"), ROWS),
        (lambda: SALES[SALES.total > 2], [{"city": "Ayr", "total": 4}]),
        (lambda: SALES.groupby("city").total.sum(), {"Ayr": 4, "Oban": 3}),
        (lambda: SALES.iloc[2], {"city": "Ayr", "total": 4}),
        (lambda: [SALES.city.unique(), SALES.columns], [["Oban", "Ayr"], ["city", "total"]]),
        (lambda: [SALES.total.sum(), pd.NA, pd.NaT], [7, None, None]),
        (lambda: pd.Series([0.1, None], dtype="float32"), [0.1, None]),
        (lambda: pd.Series([1, None], dtype="Int64"), [1, None]),
        (lambda: pd.to_datetime(pd.Series(["2026-03-14", None])), ["2026-03-14T00:00:00", None]),
        (lambda: [{"sent": pd.NaT}, Shipment(sent=pd.NaT)], [{"sent": None}] * 2),
        (lambda: [pd.Period("2026-03"), pd.Timedelta(hours=1)], ["2026-03", "PT1H"]),
        (lambda: SALES[2:].itertuples(index=False), [{"city": "Ayr", "total": 4}]),
        (lambda: [pl.DataFrame(COLUMNS), pl.LazyFrame(COLUMNS)], [ROWS] * 2),
        (lambda: [pa.table(COLUMNS), pa.record_batch(COLUMNS)], [ROWS] * 2),
        (
            lambda: [pl.Series([1, None]), pa.array([1, None]), pa.table(COLUMNS)["id"]],
            [[1, None], [1, None], [1, 2]],
        ),
        (lambda: duckdb.connect().execute("select 1 as id"), [{"id": 1}]),
        (lambda: duckdb.sql("select * from range(2) t(id)"), [{"id": 0}, {"id": 1}]),
        (
            lambda: [bson.ObjectId("a" * 24), bson.Decimal128("1.10"), bson.Int64(1)],
            ["a" * 24, "1.10", 1],
        ),
        (lambda: httpx.Response(200, text="Hi"), {"status_code": 200, "text": "Hi"}),
    ],
)
async def test_tables_and_their_values_are_written_as_data(make, expected):
    assert await written(make) == expected


class Base(orm.DeclarativeBase): ...


class Customer(Base):
    __tablename__ = "customers"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    password_hash: orm.Mapped[str] = orm.mapped_column(default="k3y")
    orders: orm.Mapped[list["Order"]] = orm.relationship(back_populates="customer")


class Order(orm.MappedAsDataclass, Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    owner: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("customers.id"))
    customer: orm.Mapped[Customer] = orm.relationship(back_populates="orders", init=False)


class Hero(sqlmodel.SQLModel, table=True):
    id: int = sqlmodel.Field(primary_key=True)
    name: str


CUSTOMER, ORDER = {"id": 1, "password_hash": "***"}, {"id": 7, "owner": 1}


@pytest.fixture
def db(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/shop.db")
    Base.metadata.create_all(engine)
    Hero.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all([Customer(id=1), Order(id=7, owner=1)])
        session.commit()
        yield session
    engine.dispose()


def saved(db, *, close):
    db.add(hero := Hero(id=1, name="Ann"))
    db.commit()
    if close:
        db.close()
    return hero


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (lambda db: db.execute(sa.select(Order.id, Order.owner)), [ORDER]),
        (lambda db: db.execute(sa.select(Order.id, Order.owner)).all(), [ORDER]),
        (lambda db: db.execute(sa.select(Order.id, Order.owner)).mappings(), [ORDER]),
        (lambda db: db.execute(sa.select(Order.id, Order.id)).one(), {"id": 7, "id_1": 7}),
        (lambda db: db.execute(sa.text("delete from orders")), {"rowcount": 1}),
        (lambda db: db.scalars(sa.select(Order)), [ORDER]),
        (lambda db: db.query(Customer), [CUSTOMER]),
        (lambda db: db.execute(sa.text("select * from customers")).all(), [CUSTOMER]),
        (lambda db: db.execute(sa.text("select * from customers")).mappings(), [CUSTOMER]),
        (
            lambda db: db.query(Customer).options(orm.selectinload(Customer.orders)).one(),
            CUSTOMER | {"orders": [ORDER]},
        ),
        (lambda db: saved(db, close=False), {"id": 1, "name": "Ann"}),
        (
            lambda db: saved(db, close=True),
            {"id": 1, "name": "[not loaded: its session has closed]"},
        ),
    ],
)
async def test_sqlalchemys_rows_and_objects_are_written_as_data(db, query, expected):
    assert await written(lambda: query(db)) == expected


async def test_djangos_objects_and_queries_are_written_as_data(tmp_path):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "shop.db"}
    settings.configure(DATABASES={"default": database})
    django.setup()

    class Book(models.Model):
        price = models.DecimalField(max_digits=4, decimal_places=2)
        api_key = models.TextField(default="k3y")

        class Meta:
            app_label = "shop"

    def query():
        with connection.schema_editor() as editor:
            editor.create_model(Book)
        book = Book.objects.create(price=Decimal("9.50"))
        return [[book], Book.objects.all(), Book.objects.values()]

    async def query_async():
        return Book.objects.all()

    assert await written(query) == [[{"id": 1, "price": "9.50", "api_key": "***"}]] * 3
    assert await written(query_async) == [{"id": 1, "price": "9.50", "api_key": "***"}]


async def test_peewees_objects_and_queries_are_written_as_data():
    class Book(peewee.Model):
        title = peewee.TextField()

    def query():
        peewee.SqliteDatabase(":memory:").bind([Book])
        Book.create_table()
        return [[Book.create(title="Emma")], Book.select()]

    assert await written(query) == [[{"id": 1, "title": "Emma"}]] * 2


MORE = '''
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException

@langchain_tool
async def close(ticket: int):
    """Close a ticket."""
    raise ToolException("It may be closed.")

class Echo(BaseTool):
    name: str = "echo"
    description: str = "Echo."
    def _run(self, text: str): return text

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
PLAIN = [Echo()]
MORE = [
    from_langchain(close),
    from_langchain(Echo()),
    from_langchain(Tool("shout", str.upper, "Shout.")),
    from_langchain(StructuredTool(name="twice", args_schema=SCHEMA, func=lambda n: 2 * n)),
]
'''


async def test_the_manuals_langchain_recipe_works(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "tools.md").read_text()
    recipe = re.search(r'```python title="langchain_tools.py"\n(.*?)```', manual, re.DOTALL)[1]
    (file := tmp_path / "langchain_tools.py").write_text(recipe + MORE)
    async with open_module(str(file)) as toolbox:
        stock, close, echo, shout, twice = toolbox
    assert (stock.spec.name, stock.spec.effect) == ("stock", "read_only")
    assert offered(stock)["sku"]["description"] == "The article's number."
    assert await answer(stock, {"sku": "A-1"}) == '{"sku":"A-1","left":3}'
    assert (await run(stock, {"sku": 1})).status == "invalid"
    assert (await run(close, {"ticket": 1})).status == "outcome_unknown"
    assert await answer(echo, {"text": "a"}) == "a"
    assert await answer(shout, dict.fromkeys(offered(shout), "a")) == "A"
    assert await answer(twice, {"n": 2}) == "4"
    with pytest.raises(SetupError, match="LangChain"):
        async with open_module(f"{file}:PLAIN"):
            pass
