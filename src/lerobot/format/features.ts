// Which datasets can be merged, and the features that the result has.
import { isDeepStrictEqual } from 'node:util';
import { BOOKKEEPING, type Feature, type Info } from './info.js';

const ENCODER_KEYS = ['g', 'crf', 'preset', 'fast_decode', 'video_backend', 'extra_options'].map(
  (name) => `video.${name}`,
);

function without(object: object, keys: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
}

/** A camera's `info`, with what older writers kept elsewhere or under other names. */
export function cameraInfo(feature: Feature): Record<string, unknown> {
  const all = { ...(feature.video_info as object | undefined), ...feature.info };
  const isDepth = all.is_depth_map ?? all['video.is_depth_map'] ?? false;
  return { ...without(all, ['video.is_depth_map']), is_depth_map: isDepth };
}

const isCamera = ({ dtype }: Feature): boolean => dtype === 'video' || dtype === 'image';

/** A feature without the keys that conversions leave behind. */
function tidied(key: string, feature: Feature): Feature {
  if (BOOKKEEPING.includes(key)) return { dtype: feature.dtype, shape: [1], names: null };
  const tidy = { ...without(feature, ['fps', 'video_info']), names: feature.names ?? null } as unknown as Feature;
  return feature.dtype === 'video' ? { ...tidy, info: cameraInfo(feature) } : tidy;
}

/** The properties of a feature that must agree. Older writers state less of a camera, and none before its first episode. */
function essentials(key: string, info: Info, other: Info): Record<string, unknown> {
  const feature = info.features[key];
  const theirs = info.total_episodes > 0 && other.total_episodes > 0 ? cameraInfo(other.features[key]) : {};
  const stated = Object.entries(without(cameraInfo(feature), ENCODER_KEYS)).filter(([name]) => name in theirs);
  const passedOver = isCamera(feature) ? ['info', 'names'] : ['info'];
  return { ...without(tidied(key, feature), passedOver), ...Object.fromEntries(stated) };
}

const isAlike = (a: Feature, b: Feature): boolean => a.dtype === b.dtype && isDeepStrictEqual(a.shape, b.shape);

function compare(what: string, own: unknown, wanted: unknown, advice = ''): string[] {
  const show = (value: unknown): string => JSON.stringify(value) ?? 'absent';
  return isDeepStrictEqual(own, wanted) ? [] : [`${what} is ${show(own)}, not ${show(wanted)}${advice}`];
}

/** How `info` differs from `model`, in ways that matter. */
export function listDifferences(info: Info, model: Info): string[] {
  const onlyIn = (a: Info, b: Info): string[] => Object.keys(a.features).filter((key) => !(key in b.features));
  const added = onlyIn(info, model);
  const lacking = onlyIn(model, info);
  const shared = Object.keys(model.features).filter((key) => key in info.features && !BOOKKEEPING.includes(key));
  return [
    ...added.map((key) => {
      const twin = lacking.find((other) => isAlike(info.features[key], model.features[other]));
      const renaming = twin === undefined ? '' : `--rename-feature ${key}=${twin}, or `;
      return `it has the extra feature ${key} (use ${renaming}--drop-feature ${key})`;
    }),
    ...lacking.map((key) => `it lacks the feature ${key} (use --drop-feature ${key})`),
    ...compare('fps', info.fps, model.fps),
    ...compare('robot_type', info.robot_type, model.robot_type, ' (use --robot-type NAME)'),
    ...shared.flatMap((key) => {
      const own = essentials(key, info, model);
      const wanted = essentials(key, model, info);
      return Object.keys({ ...wanted, ...own }).flatMap((name) =>
        compare(`the ${name} of ${key}`, own[name], wanted[name], ` (--drop-feature ${key} merges the rest)`),
      );
    }),
  ];
}

/** The dataset that the others must match: the first of the most common kind, so that one odd shard is blamed and not all the others. */
export function chooseModel<T extends { info: Info }>(datasets: readonly T[]): T | undefined {
  const kinds: T[][] = [];
  for (const dataset of datasets.filter(({ info }) => info.total_episodes > 0)) {
    const kind = kinds.find(([first]) => listDifferences(dataset.info, first.info).length === 0);
    if (kind) kind.push(dataset);
    else kinds.push([dataset]);
  }
  return kinds.sort((a, b) => b.length - a.length)[0]?.[0];
}

/** An encoder key keeps its value only if all inputs agree on it. */
export function mergeFeatures(infos: readonly Info[]): Info['features'] {
  const merge = (key: string, feature: Feature): Feature => {
    const merged = tidied(key, feature);
    const all = infos.map(({ features }) => features[key]);
    // The loader casts every file to this type.
    if (all.some(({ dtype }) => dtype !== feature.dtype)) merged.dtype = key === 'timestamp' ? 'float32' : 'int64';
    merged.names ??= (isCamera(feature) && all.find(({ names }) => names)?.names) || null;
    if (feature.fps !== undefined && all.every(({ fps }) => fps === feature.fps)) merged.fps = feature.fps;
    if (feature.dtype !== 'video') return merged;
    for (const [name, value] of infos.flatMap(({ features }) => Object.entries(cameraInfo(features[key]))))
      merged.info![name] ??= value;
    for (const name of ENCODER_KEYS) {
      const values = infos.map(({ features }) => features[key].info?.[name] ?? null);
      const agreed = values.every((value) => isDeepStrictEqual(value, values[0])) ? values[0] : null;
      merged.info![name] = agreed ?? (name === 'video.extra_options' ? {} : null);
    }
    merged.info!['video.video_backend'] = 'pyav';
    return merged;
  };
  return Object.fromEntries(Object.entries(infos[0].features).map(([key, feature]) => [key, merge(key, feature)]));
}
