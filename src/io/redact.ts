// Keeps credentials out of names that are shown or stored. No list of secret-bearing flags is complete, so a command
// keeps only the words that are plainly harmless.

const MASK = '***';
const URL_START = /^[a-z][a-z0-9+.-]*:\/\//i;
const SHELL_WORD = /[|&;<>()]+|(?:\\.|'[^']*'?|"(?:\\.|[^"\\])*"?|[^\s|&;<>()])+/gs;
const DATA_FILE = /^[^=@]*\.(tar|tgz|gz|zst|xz|bz2|mp4|mkv|mov|avi|webm)$/i;

export const looksLikeUrl = (name: string): boolean => URL_START.test(name);

function redactUrl(url: string, hide: (secret: string) => string): string {
  if (!/[@?#]/.test(url)) return url;
  // A password with a slash in it makes a URL that does not parse.
  return url
    .replace(URL.canParse(url) ? /(?<=:\/\/)([^/]*)@/ : /(?<=:\/\/)(.*)@/s, (_, user: string) => (hide(user), ''))
    .replace(/([?#])(.+)/s, (_, mark: string, rest: string) => mark + hide(rest));
}

function redactCommand(command: string, hide: (secret: string) => string): string {
  let position = 0;
  let followsFlag = false;
  const value = (text: string, mayBeSecret: boolean): string => {
    if (looksLikeUrl(text)) return redactUrl(text, hide);
    if (DATA_FILE.test(text) && !text.includes('://')) return text;
    const isPlain = mayBeSecret
      ? /^(-|\d{1,3})$/
      : position < 4
        ? /^([a-z][a-z0-9_-]{0,15}|\.{0,2}\/[\w./-]*|-|\d{1,3})$/
        : /^(\.{0,2}\/[\w./-]*|-)$/;
    return isPlain.test(text) ? text : hide(text);
  };
  return command.replace(SHELL_WORD, (word) => {
    if (/^[|&;<>()]/.test(word)) {
      position = 0;
      followsFlag = false;
      return word;
    }
    const text = word.replace(/['"]/g, '');
    const assignment = /^(-{0,2}[A-Za-z][\w-]{0,40}=)(.+)$/s.exec(text);
    const isFlag = /^(--[a-z][a-z0-9-]*|-(?![pu].)[A-Za-z]{1,5})$/.test(text);
    const shown = isFlag ? text : assignment ? assignment[1] + value(assignment[2], true) : value(text, followsFlag);
    followsFlag = isFlag;
    if (!assignment) position++;
    return shown === text ? word : shown;
  });
}

/** `hide` is given each secret, and gives what stands in its place. */
function redact(name: string, hide: (secret: string) => string): string {
  if (name.startsWith('pipe:')) return `pipe:${redactCommand(name.slice(5), hide)}`;
  // In a key, ? and # are letters like any other.
  return looksLikeUrl(name) && !/^(s3|hf):\/\/(?:[\w.-]*:(?!.*@))?[\w.{},-]*\//is.test(name)
    ? redactUrl(name, hide)
    : name;
}

export const shownName = (name: string): string => redact(name, () => MASK);

/** Takes the secrets of `name` out of a text, such as a command's own messages. */
export function scrub(text: string, name: string): string {
  const hidden: string[] = [];
  redact(name, (secret) => (hidden.push(secret, ...secret.split(/[\s:&=]+/)), MASK));
  const secrets = hidden.filter((secret) => secret.length >= 4);
  return secrets.sort((a, b) => b.length - a.length).reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
}
