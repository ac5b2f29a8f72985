import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import { createSecureContext, type SecureContext } from 'node:tls';
import * as x509 from '@peculiar/x509';
import { randomName } from '../base/files.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;
const KEPT_HOSTS = 1000;
const { KeyUsageFlags: usage } = x509;

type Keys = webcrypto.CryptoKeyPair;

/**
 * Signs for the hosts that have a secret. Only this server's sandboxes trust it. Its key cannot be exported and is never
 * on a disk, so no share or backup can hold it.
 */
export class Authority {
  readonly #root: x509.X509Certificate;
  readonly #keys: Keys;
  readonly #contexts = new Map<string, Promise<SecureContext>>();

  private constructor(root: x509.X509Certificate, keys: Keys) {
    this.#root = root;
    this.#keys = keys;
  }

  static async create(installation: string): Promise<Authority> {
    const keys = await webcrypto.subtle.generateKey(ALGORITHM, false, ['sign', 'verify']);
    const root = await x509.X509CertificateGenerator.createSelfSigned({
      ...common(),
      name: `CN=pymcp ${installation.slice(0, 40)}`,
      keys,
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(usage.keyCertSign | usage.cRLSign, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return new Authority(root, keys);
  }

  get certificate(): string {
    return `${this.#root.toString('pem')}\n`;
  }

  contextFor(host: string): Promise<SecureContext> {
    if (this.#contexts.size > KEPT_HOSTS) this.#contexts.clear();
    const context = this.#contexts.get(host) ?? this.#issue(host);
    this.#contexts.set(host, context);
    return context;
  }

  async #issue(host: string): Promise<SecureContext> {
    const { publicKey, privateKey } = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
    const leaf = await x509.X509CertificateGenerator.create({
      ...common(),
      subject: 'O=pymcp',
      issuer: this.#root.subject,
      publicKey,
      signingKey: this.#keys.privateKey,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(usage.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
        // Python 3.13 refuses a certificate without it.
        await x509.AuthorityKeyIdentifierExtension.create(this.#keys.publicKey),
      ],
    });
    const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
    return createSecureContext({ cert: leaf.toString('pem'), key });
  }
}

function common(): Pick<
  x509.X509CertificateCreateSelfSignedParams,
  'serialNumber' | 'notBefore' | 'notAfter' | 'signingAlgorithm'
> {
  return {
    serialNumber: `01${randomName(15)}`,
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 3650 * DAY_MS),
    signingAlgorithm: ALGORITHM,
  };
}
