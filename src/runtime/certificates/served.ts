/** A certificate and its private key, as PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

/** The certificate that servers present now. Open connections outlive a change. */
export class ServedCertificate {
  current?: KeyPair;
  private readonly listeners: ((pair: KeyPair) => void)[] = [];

  onChange(listener: (pair: KeyPair) => void): void {
    this.listeners.push(listener);
  }

  /** True if that was a change. */
  serve({ cert, key }: KeyPair): boolean {
    if (cert === this.current?.cert && key === this.current.key) return false;
    this.current = { cert, key };
    for (const listener of this.listeners) listener(this.current);
    return true;
  }
}

/** Keeps a served certificate current until it is stopped. */
export interface CertificateSource {
  readonly certificate: ServedCertificate;
  stop(): Promise<void> | void;
}
