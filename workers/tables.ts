import { startTablesService } from '../src/extract/workers/tables-service.js';
import { serve } from '../src/io/pool/serve.js';

export default serve(startTablesService);
