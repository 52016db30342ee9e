from tests.checking.costly import chain
from turnwire_generator.dialects.signatures import AllowedTypes


class CountsReads(list):
    reads = 0

    def __iter__(self):
        self.reads += 1
        return super().__iter__()


def test_a_definition_that_many_parameters_share_is_read_once():
    options = CountsReads([1, None])
    types = AllowedTypes(chain("anyOf", 10, last={"enum": options}))
    parameters = [{"$ref": "#/$defs/d0"} for _ in range(100)]
    assert all(types.of(parameter) == {"integer", "null"} for parameter in parameters)
    assert options.reads == 1


def test_an_endless_chain_of_references_names_no_type():
    schema = chain("anyOf", 5000)
    assert AllowedTypes(schema).of(schema) == set()
