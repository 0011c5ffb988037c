// From an entry's id to its output's name, and back.
import { refuseValue } from '../../options/checks.js';

export const MISSING_IDS_FILE = 'missing_ids.txt';

const isPlainPath = (name: string): boolean => !/(^|\/)\.{0,2}(\/|$)|[\0\r\n]/.test(name);

export class Naming {
  private readonly pieces: string[];
  private readonly matcher: RegExp;

  constructor(readonly pattern: string) {
    this.pieces = pattern.split('{id}');
    if (this.pieces.length < 2 || !isPlainPath(this.nameOf('x')))
      refuseValue('--pattern', 'a path inside the output folder with {id} in it', pattern);
    const [first, ...rest] = this.pieces.map((piece) => piece.replace(/[^\w/]/g, '\\$&'));
    this.matcher = new RegExp(`^${first}(.+)${rest.join('\\1')}$`, 's');
  }

  /** Relative to the output folder. */
  nameOf(id: string): string {
    const { pieces } = this;
    return pieces.length === 2 ? pieces[0] + id + pieces[1] : pieces.join(id);
  }

  idOf(name: string): string | undefined {
    return this.matcher.exec(name)?.[1];
  }

  /** Why this id cannot name an output, or undefined. */
  objectionTo(id: string): string | undefined {
    if (id === '') return 'its id is empty';
    const name = this.nameOf(id);
    if (name === MISSING_IDS_FILE) return `its output would be ${name}, which the audit writes`;
    if (isPlainPath(name)) return undefined;
    return `its id ${JSON.stringify(id)} does not make a plain path inside the output folder`;
  }
}
