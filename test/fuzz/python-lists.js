// Holds our reader of lists in a cell against Python's own parser.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { listIn } from '../../dist/src/table/python-list.js';
import { newFolder, python } from '../helpers/run.js';

/**
 * For each cell that is a list of plain values: those values, Python's own printing of them, and whether the cell is
 * that printing, but for spaces, quotes, trailing commas and the spelling of numbers.
 */
const READ_LISTS = String.raw`import ast, io, json, math, sys, tokenize, warnings
warnings.simplefilter("ignore")
def value_of(node):
    if isinstance(node, (ast.List, ast.Tuple)):
        return (list if isinstance(node, ast.List) else tuple)(map(value_of, node.elts))
    value = None if getattr(node, "id", "") == "nan" else ast.literal_eval(node)
    assert value is None or isinstance(value, str) or math.isfinite(value)
    return value
def outline(text):
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    spell = lambda t: "0" if t.type == tokenize.NUMBER else t.string[1:-1] if t.type == tokenize.STRING else t.string.replace("nan", "None").strip(", \n")
    return [word for word in map(spell, tokens) if word]
def read(cell):
    try:
        value = value_of(ast.parse(cell, mode="eval").body)
        assert isinstance(value, list)
        return {"value": value, "printed": repr(value), "isAsPrinted": outline(cell) in (outline(repr(value)), outline(ascii(value)))}
    except (SyntaxError, ValueError, TypeError, AssertionError):
        return None
print(json.dumps([read(cell) for cell in json.load(open(sys.argv[1]))]))`;

/** Long integers are read exactly, and JSON brings Python's back as floats. */
const asFloats = (value) =>
  Array.isArray(value) ? value.map(asFloats) : typeof value === 'bigint' ? Number(value) : value;

export function assertListsLikePython(cells) {
  const path = join(newFolder(), 'cells.json');
  writeFileSync(path, JSON.stringify(cells));
  let compared = 0;
  for (const [i, theirs] of python(READ_LISTS, path).entries()) {
    if (!theirs) continue;
    assert.deepEqual(asFloats(listIn(theirs.printed)), theirs.value, theirs.printed);
    const ours = listIn(cells[i]);
    if (!ours || !theirs.isAsPrinted) continue;
    assert.deepEqual(asFloats(ours), theirs.value, cells[i]);
    compared++;
  }
  assert.ok(compared > 10, `only ${compared} changed cells were compared`);
}
