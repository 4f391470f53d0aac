/** Choices that depend on the seed alone. */
export class Random {
  constructor(seed) {
    this.state = Math.imul(seed, 0x2c1b3c6d);
  }

  /** An integer from 0 up to, but not including, `limit`. */
  below(limit) {
    let bits = (this.state = (this.state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) % limit;
  }

  oneIn(odds) {
    return this.below(odds) === 0;
  }

  of(...choices) {
    return choices[this.below(choices.length)];
  }
}
