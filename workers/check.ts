import { checkPaths } from '../src/fanout/check/checker.js';
import { serve } from '../src/io/pool/serve.js';

export default serve(() => ({ checkPaths }));
