// A video of which an old shard has some clips. Only the others are cut, and the two parts are then joined.
import { type ListedClip, rangeOf, type Video } from '../sources/video.js';
import type { Held } from './contents.js';
import type { Extracted } from './samples.js';

/** The video with only the clips that the shard has, and with only the rest. */
export function divideClips(video: Video, held: Held): [old: Video, fresh: Video] {
  const ranges = new Set(held.clips?.map(([, range]) => range));
  const having = (isHeld: boolean): ListedClip[] => video.clips!.filter((clip) => ranges.has(rangeOf(clip)) === isHeld);
  return [
    { ...video, clips: having(true) },
    { ...video, clips: having(false) },
  ];
}

/** As if all of the video's clips had just been cut. The spool of `old` goes behind that of `fresh`. */
export function joinParts(video: Video, old: Extracted, fresh: Extracted): Extracted {
  if (!fresh.outcome) return { ...fresh, video };
  const [first, second] = [fresh.outcome, old.outcome!];
  const entries = first.sizes!.length;
  const places = new Map(video.clips!.map((clip, place) => [clip, place]));
  const clipsOf = ({ video: part, outcome }: Extracted, shift: number): NonNullable<typeof first.clips> =>
    outcome!.clips!.map((clip) => ({
      ...clip,
      range: places.get(part.clips![clip.range])!,
      file: clip.file && { ...clip.file, entry: clip.file.entry + shift },
      soundEntry: clip.soundEntry === undefined ? undefined : clip.soundEntry + shift,
    }));
  // An image's place in these lists is its entry in the spool, which holds sounds too.
  const filler = Array<number>(entries - first.frames.length).fill(-1);
  const outcome = {
    ...first,
    ...(entries === 0 && { width: second.width, height: second.height, isSilent: second.isSilent }),
    frames: [...first.frames, ...filler, ...second.frames],
    timestamps: [...first.timestamps, ...filler, ...second.timestamps],
    sizes: [...first.sizes!, ...second.sizes!],
    damage: first.damage ?? second.damage,
    clips: [...clipsOf(fresh, 0), ...clipsOf(old, entries)].sort((a, b) => a.range - b.range),
  };
  return { ...fresh, video, outcome, spool: [...fresh.spool, ...old.spool] };
}
