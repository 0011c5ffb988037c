// Scales and encodes each image field, and keeps the sample's masks and JSON true to them.
import { followImages, isJsonName } from '../../image/annotations.js';
import { parseBoxRules } from '../../image/box-rules.js';
import { StillConverter } from '../../image/converter.js';
import { mendJpegHeader } from '../../image/jpeg-header.js';
import { refuseLeftBehind } from '../../image/left-behind.js';
import { type Candidate, chooseMasks, isMaskName, namedMasks } from '../../image/mask-choice.js';
import type { Placement } from '../../image/placement.js';
import { isStillName, type StillSettings } from '../../image/settings.js';
import { isSameSize } from '../../image/still-geometry.js';
import type { Still } from '../../image/still.js';
import { concerning, faultOf } from '../../io/faults.js';
import { fromBytesText } from '../format/header.js';
import { type CatTotals, countMasks } from '../totals.js';
import { type Field, nameOf, type OpenSample, readField, type Stage } from './stage.js';

interface Image extends Candidate {
  field: Field;
}

/** An image's field before and after. */
interface Placed {
  field: Field;
  result: Field;
  placement: Placement;
  isMask: boolean;
}

const named = (field: Field, error: unknown): Error => concerning(`its ${fromBytesText(field.name)}`, error);
const rejectFor = (field: Field) => (error: unknown) => Promise.reject(named(field, error));
const stemOf = ({ name }: Field): string => name.slice(0, name.lastIndexOf('.') + 1);

function countLacking({ lacking }: CatTotals, what: string): void {
  lacking[what] = (lacking[what] ?? 0) + 1;
}

/** Plain JPEGs need no sharp, so a thread loads it only for other images. */
function imageOf(field: Field): Image {
  let still: Promise<Still> | undefined;
  const open = (): Promise<Still> =>
    (still ??= import('../../image/still.js')
      .then(({ openStill }) => openStill(mendJpegHeader(readField(field))))
      .catch(rejectFor(field)));
  return { field, name: nameOf(field), open };
}

/** The images that a field belongs to: `left.jpg` for `left.mask.png` or `left.json`, and else all. */
function partnersOf(field: Field, images: readonly Placed[]): Placement[] {
  const namesakes = images.filter((image) => stemOf(image.field) && field.name.startsWith(stemOf(image.field)));
  return (namesakes.length > 0 ? namesakes : images).map(({ placement }) => placement);
}

function imagePlacer(settings: StillSettings): (sample: OpenSample) => Promise<Placed[]> {
  const converter = new StillConverter(settings);
  const { masks: given } = settings;
  return async ({ fields }) => {
    const images = fields.filter(({ name }) => isStillName(name)).map(imageOf);
    const masks = await chooseMasks(images, given);
    let pictures: Placed[] = [];
    for (const { field } of images.filter((image) => !masks.includes(image))) {
      const bytes = readField(field);
      const stem = stemOf(field);
      const converting = converter.convert(bytes, field.name.slice(stem.length));
      const { data, extension, placement } = await converting.catch(rejectFor(field));
      const name = stem + extension;
      const result = data === bytes && name === field.name ? field : { name, content: { data } };
      pictures.push({ field, result, placement, isMask: false });
    }
    if (!given && pictures.some(({ placement }) => placement.orientation !== 1)) {
      // A lossy mask must turn with its image too.
      const unturned = pictures.filter(
        ({ field, placement }) => placement.orientation === 1 && isMaskName(nameOf(field)),
      );
      masks.push(...images.filter((image) => unturned.some(({ field }) => field === image.field)));
      pictures = pictures.filter((picture) => !unturned.includes(picture));
    }
    const placed = [...pictures];
    for (const mask of masks) {
      const { field } = mask;
      const bytes = readField(field);
      const still = await mask.open();
      const { convertMask } = await import('../../image/masks.js');
      const partners = partnersOf(field, pictures);
      const partner = partners.find((image) => isSameSize(image, still.stored)) ?? partners.at(0);
      const { data, placement } = await convertMask(bytes, still, settings, partner).catch(rejectFor(field));
      placed.push({ field, result: data === bytes ? field : { ...field, content: { data } }, placement, isMask: true });
    }
    return placed;
  };
}

export function imagesStage(settings: StillSettings, dropsUndecodable: boolean): Stage {
  const place = imagePlacer(settings);
  const rules = parseBoxRules(settings.boxes);
  const trustsRest = settings.boxes?.includes('none') ?? false;
  return async (sample, tally) => {
    let placed: Placed[];
    try {
      placed = await place(sample);
    } catch (error) {
      const { blame, message: cause } = faultOf(error);
      if (blame !== 'input') throw error;
      if (!dropsUndecodable) throw new Error(`${cause}; --drop-undecodable leaves such samples out`);
      tally.undecodable.push({ key: fromBytesText(sample.key), cause });
      return [];
    }
    const pictures = placed.filter(({ isMask }) => !isMask);
    const results = new Map(placed.map(({ field, result }) => [field, result]));
    const unused = new Set(rules);
    const follow = (field: Field): Field => {
      if (placed.length === 0) return field;
      const images = partnersOf(field, pictures.length > 0 ? pictures : placed);
      try {
        refuseLeftBehind({ name: nameOf(field), read: () => readField(field) }, images, settings);
        if (!isJsonName(field.name)) return field;
        const bytes = readField(field);
        const { data, used } = followImages({ name: nameOf(field), bytes, images }, rules, trustsRest);
        for (const rule of used) unused.delete(rule);
        return data === bytes ? field : { ...field, content: { data } };
      } catch (error) {
        throw named(field, error);
      }
    };
    const fields = sample.fields.map((field) => results.get(field) ?? follow(field));
    if (new Set(fields.map(({ name }) => name.toLowerCase())).size < fields.length)
      throw new Error('two of its images would get one name; rename one with --fields');
    const masks = placed.filter(({ isMask }) => isMask).map(({ field }) => nameOf(field));
    for (const name of masks) countMasks(tally, name);
    for (const given of settings.masks ?? [])
      if (
        given !== 'none' &&
        namedMasks(
          given,
          placed.map(({ field }) => nameOf(field)),
        ).length === 0
      )
        countLacking(tally, `${given} of --masks`);
    for (const { field } of unused) countLacking(tally, `${field} of --boxes`);
    if (placed.length === 0) countLacking(tally, 'an image');
    return [{ ...sample, fields }];
  };
}
