// The attributes that the model sampled for each stamp. They are sent back with each request, so a character stays the
// same while it is moved, occluded or regenerated at another size.
//
// `samples` maps a stamp's ID, then its fixed kind or "", to attributes. So unsetting a kind restores the earlier one.

const getKindKey = (stamp) => stamp.look.kind ?? "";

export function getSampledAttributes(stamp, samples) {
  return samples[stamp.id]?.[getKindKey(stamp)] ?? {};
}

export function getAttributes(stamp, samples) {
  return { ...getSampledAttributes(stamp, samples), ...stamp.look };
}

// Returns the samples of `stamps`, updated from a response's `instances`. An occluded stamp has no instance.
export function updateSamples(samples, stamps, instances, isResampled) {
  const entries = stamps.map((stamp, index) => {
    const instance = instances.find((candidate) => candidate.stamp_index === index);
    if (!instance) return [stamp.id, samples[stamp.id] ?? {}];
    const previous = isResampled ? {} : samples[stamp.id];
    const sampled = Object.fromEntries(Object.entries(instance.look).filter(([name]) => !(name in stamp.look)));
    return [stamp.id, { ...previous, [getKindKey(stamp)]: { ...previous?.[getKindKey(stamp)], ...sampled } }];
  });
  return Object.fromEntries(entries);
}

// Returns the samples that were stored in an opened image's `canvas`.
export function readSamples({ stamps }) {
  return Object.fromEntries(stamps.map((stamp) => [stamp.id, { [getKindKey(stamp)]: stamp.sampled }]));
}
