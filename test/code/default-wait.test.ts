// @module-tag slow
import { expect, test } from 'vitest';
import { serve } from '../support/installation.ts';

test('a call becomes a job after 45 s by default', async () => {
  const agent = await serve();
  const result = await agent.python('import time; time.sleep(500)', { wait_secs: undefined });
  expect(result.status).toBe('running');
  expect(result.duration_ms).toBeGreaterThan(44_900);
  await agent.must('cancel_job', { job_id: result.job_id });
});
