// node run-parser.js PARSER ROUNDS SEED_FILE...: fuzzes one parser, and prints how many inputs it accepted and refused.
import { fuzzParser } from './parsers.js';

const [parser, rounds, ...paths] = process.argv.slice(2);
console.log(JSON.stringify(await fuzzParser(parser, Number(rounds), paths)));
