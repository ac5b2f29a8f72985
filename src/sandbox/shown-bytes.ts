/** How many bytes of stdout, of stderr and of a value a result shows. Together they keep it near 20 KB. */
export const SHOWN_BYTES = [10_000, 4000, 4000] as const;
