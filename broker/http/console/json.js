// JSON whose whole numbers keep all their digits. A JavaScript number holds 53 bits, and a header or a setting 64.

class Exact extends Number {
  /** @param {string} digits */
  constructor(digits) {
    super(digits);
    this.digits = digits;
  }

  toString() {
    return this.digits;
  }

  toJSON() {
    return Reflect.get(JSON, "rawJSON")(this.digits);
  }
}

/**
 * @param {string} _
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function revive(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source ? new Exact(context.source) : value;
}

/** @param {string} text */
export function parseJson(text) {
  return JSON.parse(text, revive);
}

/**
 * Reads an object that a user typed. Blank text is null.
 * @param {string} typed
 * @param {string} what Names it in an error.
 * @returns {import("./types.js").Table | null}
 */
export function parseObject(typed, what) {
  if (!typed.trim()) return null;
  try {
    const value = parseJson(typed);
    if (typed.trimStart().startsWith("{")) return value;
  } catch (error) {
    throw new Error(`${what} must be a JSON object: ${error instanceof Error ? error.message : error}`);
  }
  throw new Error(`${what} must be a JSON object, in braces.`);
}
