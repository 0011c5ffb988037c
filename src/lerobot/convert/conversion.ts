// Plans the conversion of an image dataset, and describes a part of it once its videos exist.
import { type Dataset, type Episode, rowsOf } from '../format/dataset.js';
import { CODECS, describePicture, type Encoded, type Encoding } from './encode.js';
import { cameraInfo } from '../format/features.js';
import { keysOfType } from '../format/info.js';
import { plainColumn } from '../../table/parquet/schema.js';
import { visitPictures } from './pictures.js';
import { combineStats, STAT_NAMES } from '../format/stats.js';

/** Why the dataset cannot be converted, if it cannot. */
export async function listObstacles({ info, episodes }: Dataset, { codec }: Encoding): Promise<string[]> {
  const videos = keysOfType(info, 'video');
  const cameras = keysOfType(info, 'image');
  if (videos.length > 0) return [`it has video already: ${videos.join(', ')}`];
  if (cameras.length === 0) return ['it has no feature of the dtype image'];
  if (episodes.length === 0) return ['it has no episodes'];
  const obstacles: string[] = [];
  const first = rowsOf(episodes[0]);
  for (const camera of cameras) {
    await visitPictures({ ...first, to: first.from + 1 }, camera, undefined, async (picture) => {
      const { width, height, bits } = await describePicture(picture);
      const feature = info.features[camera];
      if (cameraInfo(feature).is_depth_map || bits > 8 || (feature.shape.includes(1) && /depth/i.test(camera)))
        obstacles.push(`${camera} is a depth camera, or has more than 8 bits, which yuv420p would lose`);
      else if (width % 2 === 1 || height % 2 === 1)
        obstacles.push(`${camera} is ${width}x${height}, and yuv420p needs even sides`);
      else if (codec === 'libsvtav1' && Math.min(width, height) < 64)
        obstacles.push(`${camera} is ${width}x${height}, and SVT-AV1 needs 64 a side; use --codec h264`);
    });
  }
  return obstacles;
}

/** Cuts episodes into this many runs with about equal frames, none empty. Gives where each run ends. */
export function splitEpisodes(lengths: readonly number[], wanted: number): number[] {
  const runs = Math.min(wanted, lengths.length);
  const total = lengths.reduce((sum, length) => sum + length, 0);
  let end = 0;
  let frames = 0;
  return Array.from({ length: runs }, (_, run) => {
    const last = lengths.length - (runs - 1 - run);
    do frames += lengths[end++];
    while (end < last && frames + lengths[end] / 2 <= (total * (run + 1)) / runs);
    return end;
  });
}

/** Some episodes as a video dataset, for a merge to write. `encoded` has, by camera, a video for each. */
export function withVideos(
  source: Dataset,
  chosen: readonly Episode[],
  encoded: Record<string, Encoded[]>,
  encoding: Encoding,
): Dataset {
  const { fps } = source.info;
  const features = { ...source.info.features };
  const carriedStats = { ...source.carriedStats };
  const episodeColumns = new Map(source.episodeColumns);
  const episodes = chosen.map((episode): Episode => ({ ...episode, clips: {}, stats: { ...episode.stats } }));
  for (const [camera, videos] of Object.entries(encoded)) {
    const [{ width, height }] = videos;
    if (videos.some((video) => video.width !== width || video.height !== height))
      throw new Error(`the pictures of ${camera} change in size`);
    const info = {
      'video.height': height,
      'video.width': width,
      'video.codec': CODECS[encoding.codec].name,
      'video.pix_fmt': 'yuv420p',
      'video.fps': fps,
      'video.channels': 3,
      has_audio: false,
      'video.g': encoding.gop,
      'video.crf': encoding.crf,
      'video.preset': CODECS[encoding.codec].preset,
      'video.fast_decode': 0,
    };
    features[camera] = { ...features[camera], dtype: 'video', info };
    carriedStats[camera] = combineStats(videos.map(({ stats }) => stats));
    for (const name of STAT_NAMES)
      episodeColumns.set(`stats/${camera}/${name}`, plainColumn(`stats/${camera}/${name}`, 'DOUBLE', 3));
    for (const [i, { file, stats }] of videos.entries()) {
      episodes[i].clips[camera] = { file, fromSeconds: 0 };
      episodes[i].stats![camera] = stats;
    }
  }
  return { ...source, info: { ...source.info, features }, episodes, episodeColumns, carriedStats };
}
