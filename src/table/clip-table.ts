// The names in a folder of clips, which `clips` writes and `fanout` adds captions to.

export const TABLE_NAME = 'metadata.jsonl';

export const isFileOfClips = (name: string): boolean => name === TABLE_NAME || /\.(mp4|wav|flac|txt)$/.test(name);
