/** The edits that put `put` in place of `find`, in a file named from `src/admission/decide`. */
export const without = (file, find, put) => [{ file: `src/admission/decide/${file}`, find, put }];
