BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE configs (
	experiment_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	family TEXT NOT NULL, 
	point JSON NOT NULL, 
	settings JSON NOT NULL, 
	baseline TEXT, 
	PRIMARY KEY (experiment_id, position), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id) ON DELETE CASCADE
);
INSERT INTO "configs" VALUES(1,0,'greedy','greedy','{}','{"model":"/tmp/tiny-first.gguf","revision":null,"quant":"q8_0","gpu_layers":0,"mmap":true,"context":null,"kv_type":null,"flash_attention":true,"rope_scaling":null,"rope_freq_base":null,"rope_freq_scale":null,"yarn_ext_factor":null,"yarn_attn_factor":null,"yarn_beta_fast":null,"yarn_beta_slow":null,"yarn_orig_ctx":null,"samplers":[{"type":"greedy"}],"template":"raw","system":null,"max_tokens":3,"min_tokens":0,"stop":[],"ignore_eos":false,"forced_tokens":[],"beam_width":1,"length_penalty":1.0,"early_stopping":false,"n_best":null,"rope":"native","rope_device":null,"rope_kernel":null,"rope_transfer":"auto","rope_runtime":"inline","threads":1,"pinning":"auto","cpus":null,"pin_offset":0,"workers":1,"waiting":"brief"}',NULL);
INSERT INTO "configs" VALUES(1,1,'beams','beams','{}','{"model":"/tmp/tiny-first.gguf","revision":null,"quant":"q8_0","gpu_layers":0,"mmap":true,"context":null,"kv_type":null,"flash_attention":true,"rope_scaling":null,"rope_freq_base":null,"rope_freq_scale":null,"yarn_ext_factor":null,"yarn_attn_factor":null,"yarn_beta_fast":null,"yarn_beta_slow":null,"yarn_orig_ctx":null,"samplers":[{"type":"greedy"}],"template":"raw","system":null,"max_tokens":3,"min_tokens":0,"stop":[],"ignore_eos":false,"forced_tokens":[],"beam_width":2,"length_penalty":1.0,"early_stopping":false,"n_best":null,"rope":"native","rope_device":null,"rope_kernel":null,"rope_transfer":"auto","rope_runtime":"inline","threads":1,"pinning":"auto","cpus":null,"pin_offset":0,"workers":1,"waiting":"brief"}','greedy');
INSERT INTO "configs" VALUES(1,2,'fickle','fickle','{}','{"model":"/tmp/tiny-first.gguf","revision":null,"quant":"q8_0","gpu_layers":0,"mmap":true,"context":null,"kv_type":null,"flash_attention":true,"rope_scaling":null,"rope_freq_base":null,"rope_freq_scale":null,"yarn_ext_factor":null,"yarn_attn_factor":null,"yarn_beta_fast":null,"yarn_beta_slow":null,"yarn_orig_ctx":null,"samplers":[{"type":"fickle"},{"type":"sample"}],"template":"raw","system":null,"max_tokens":3,"min_tokens":0,"stop":[],"ignore_eos":false,"forced_tokens":[],"beam_width":1,"length_penalty":1.0,"early_stopping":false,"n_best":null,"rope":"native","rope_device":null,"rope_kernel":null,"rope_transfer":"auto","rope_runtime":"inline","threads":1,"pinning":"auto","cpus":null,"pin_offset":0,"workers":1,"waiting":"brief"}','greedy');
CREATE TABLE definitions (
	experiment_id INTEGER NOT NULL, 
	definition JSON NOT NULL, 
	PRIMARY KEY (experiment_id), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id) ON DELETE CASCADE
);
INSERT INTO "definitions" VALUES(1,'{"name":"Premi\u00e8re","prompts":[{"text":"Hi","messages":null,"turns":null,"expected":"4","check":"number","columns":{}},{"text":null,"messages":null,"turns":["Yo","Bye"],"expected":null,"check":null,"columns":{}}],"seeds":[1],"repeats":1,"base":{"model":"/tmp/tiny-first.gguf","max_tokens":3,"threads":1,"template":"raw"},"configs":{"greedy":{},"beams":{"beam_width":2},"fickle":{"samplers":[{"type":"fickle"}]}},"sweep":{},"mode":"latency","batch":32,"latency_sample":0,"arrivals":null,"judge":null,"drift":true,"margin":null,"order_seed":0,"stall_timeout_s":600.0}');
INSERT INTO "definitions" VALUES(2,'{"benchmark":"topk","rows":[{"case":"V=1000 k=40","impl":"sort","median_us":10.099000064656138,"low_us":9.668000529927667,"high_us":16.060000234574545,"n":5,"baseline":"sort","ratio":1.0,"ratio_low":1.0,"ratio_high":1.0},{"case":"V=1000 k=40","impl":"partition","median_us":6.522000148834195,"low_us":6.1410000853356905,"high_us":39.5440001739189,"n":5,"baseline":"sort","ratio":0.6714935044226858,"ratio_low":0.6299754087478129,"ratio_high":2.4622664754877874}],"environment":{"machine":{"id":"example-000000","cpu":"AMD EPYC","cpus":2,"memory_gib":24,"system":"Linux"},"versions":{"python":"3.11.7","decoding-workbench":"0.1.0","llama-cpp-python":"0.3.38","numpy":"2.4.6","pyopencl":"2026.1.5","gguf":"0.19.0","jinja2":"3.1.6","sacrebleu":"2.6.0"}},"quick":true,"options":{}}');
CREATE TABLE environments (
	digest TEXT NOT NULL, 
	data JSON NOT NULL, 
	PRIMARY KEY (digest)
);
INSERT INTO "environments" VALUES('b37eb03fdf19cfcf3753c4998842e609','{"machine":{"id":"example-000000","cpu":"AMD EPYC","cpus":2,"memory_gib":24,"system":"Linux"},"versions":{"python":"3.11.7","decoding-workbench":"0.1.0","llama-cpp-python":"0.3.38","numpy":"2.4.6","pyopencl":"2026.1.5","gguf":"0.19.0","jinja2":"3.1.6","sacrebleu":"2.6.0"},"topology":{"cpus":[{"id":0,"core":0,"cluster":0,"package":0,"node":0,"efficient":false},{"id":1,"core":1,"cluster":0,"package":0,"node":0,"efficient":false}],"allowed":[0,1],"offline":[],"quota_cpus":null,"can_pin":true,"detected":true,"notes":[]},"metrics":{},"model":{"name":"/tmp/tiny-first.gguf","sha256":"b7cc409dc0a365708675fcdcd23214b3b232436424d8b72ee87fe6b69d7f05af","revision":null,"quant":"f32"},"llama_build":{"features":"CPU : SSE3 = 1 | SSSE3 = 1 | AVX = 1 | AVX2 = 1 | F16C = 1 | FMA = 1 | BMI2 = 1 | LLAMAFILE = 1 | OPENMP = 1 | REPACK = 1","gpu_offload":false},"rope":{},"samplers":{}}');
INSERT INTO "environments" VALUES('f79b8517ca6867ea80399cde9d63f3c4','{"machine":{"id":"example-000000","cpu":"AMD EPYC","cpus":2,"memory_gib":24,"system":"Linux"},"versions":{"python":"3.11.7","decoding-workbench":"0.1.0","llama-cpp-python":"0.3.38","numpy":"2.4.6","pyopencl":"2026.1.5","gguf":"0.19.0","jinja2":"3.1.6","sacrebleu":"2.6.0"},"topology":{"cpus":[{"id":0,"core":0,"cluster":0,"package":0,"node":0,"efficient":false},{"id":1,"core":1,"cluster":0,"package":0,"node":0,"efficient":false}],"allowed":[0,1],"offline":[],"quota_cpus":null,"can_pin":true,"detected":true,"notes":[]},"metrics":{},"model":{"name":"/tmp/tiny-first.gguf","sha256":"b7cc409dc0a365708675fcdcd23214b3b232436424d8b72ee87fe6b69d7f05af","revision":null,"quant":"f32"},"llama_build":{"features":"CPU : SSE3 = 1 | SSSE3 = 1 | AVX = 1 | AVX2 = 1 | F16C = 1 | FMA = 1 | BMI2 = 1 | LLAMAFILE = 1 | OPENMP = 1 | REPACK = 1","gpu_offload":false},"rope":{},"samplers":{"fickle":"b540ace0a9f3a882c49b0e8ab7a5a404c5c944eac6cba878dbdd5bea3744fffd"}}');
CREATE TABLE experiments (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	uuid TEXT NOT NULL, 
	name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	error TEXT, 
	created_at TEXT NOT NULL, 
	cancel_requested BOOLEAN NOT NULL, 
	notes TEXT NOT NULL, 
	tags JSON NOT NULL, 
	replay_of TEXT, 
	total INTEGER NOT NULL, 
	ok INTEGER NOT NULL, 
	failed INTEGER NOT NULL, 
	seconds_left INTEGER, 
	UNIQUE (uuid)
);
INSERT INTO "experiments" VALUES(1,'cd7b0cea-cc4f-408d-99e6-f333cb927198','Première','experiment','failed','the plug-in sampler fickle failed: RuntimeError: no thanks','2026-12-25T10:36:58+00:00',0,'A note','["paper"]',NULL,9,8,1,NULL);
INSERT INTO "experiments" VALUES(2,'b6c2d030-2440-412f-b681-597a31463487','bench topk','benchmark','finished',NULL,'2026-12-25T10:37:19+00:00',0,'','[]',NULL,0,0,0,NULL);
CREATE TABLE trials (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	uuid TEXT NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	config INTEGER NOT NULL, 
	prompt_index INTEGER NOT NULL, 
	seed INTEGER NOT NULL, 
	repeat INTEGER NOT NULL, 
	turn INTEGER NOT NULL, 
	unit INTEGER NOT NULL, 
	timed BOOLEAN NOT NULL, 
	status TEXT NOT NULL, 
	error TEXT, 
	environment TEXT, 
	sampler_seed INTEGER, 
	finish_reason TEXT, 
	text TEXT, 
	measures JSON, 
	metrics JSON, 
	evidence JSON, 
	prompt_token_ids JSON, 
	token_ids JSON, 
	logprobs JSON, 
	token_ms JSON, 
	beams JSON, 
	tree JSON, 
	FOREIGN KEY(environment) REFERENCES environments (digest), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id) ON DELETE CASCADE, 
	CONSTRAINT uq_trials_key UNIQUE (experiment_id, config, prompt_index, seed, repeat, turn), 
	UNIQUE (uuid)
);
INSERT INTO "trials" VALUES(1,'c5d68324-d5a7-4efa-91a0-0183c3b07224',1,1,0,1,0,0,0,1,'ok',NULL,'b37eb03fdf19cfcf3753c4998842e609',2060826575,'length','a\0','{"total_ms":18.07801799986919,"ttft_ms":0.6519300004583783,"prefill_ms":0.42334200043114834,"sampling_ms":16.86444599999959,"tokens_per_s":165.94739534066775,"decode_ms":17.42608799941081,"ms_per_token":8.713043999705405,"token_p50_ms":8.713043999705405,"token_p95_ms":15.979308299847617,"token_p99_ms":16.625198459860258,"disturbed":true,"peak_rss_mb":79.699968,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.08234500000980916,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-3.1039405465126038}','{"exact":null,"contains":null,"number":0.0,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":0.0,"perplexity":2.8141122531078606,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":5,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[72,105]','[97,92,48]','[-1.3514868021011353,-0.6346667408943176,-1.1177870035171509]','[16.7867,0.6394]','[{"token_ids":[97,92,48],"text":"a\\0","score":-1.0346468488375347,"logprob":-3.1039405465126038,"finish_reason":"length"},{"token_ids":[95,48,123],"text":"_0{","score":-1.1069519470135372,"logprob":-3.3208558410406113,"finish_reason":"length"}]','[[-1,97,"a",-1.3514868021011353,"continued"],[-1,95,"_",-1.568137764930725,"continued"],[1,48,"0",-1.7870684713125229,"continued"],[0,92,"\\",-1.9861535429954529,"continued"],[3,48,"0",-3.1039405465126038,"winner"],[2,123,"{",-3.3208558410406113,"finished"]]');
INSERT INTO "trials" VALUES(2,'c53b9ec5-c6c0-4132-b7f7-5bbd9352e48a',1,2,0,1,0,0,1,1,'ok',NULL,'f79b8517ca6867ea80399cde9d63f3c4',2060826575,'length','_0s','{"total_ms":17.981867999878887,"ttft_ms":16.89912199981336,"prefill_ms":0.474649000352656,"sampling_ms":16.7813500002012,"tokens_per_s":166.83472484728537,"decode_ms":1.0827460000655265,"ms_per_token":0.5413730000327632,"token_p50_ms":0.5413730000327632,"token_p95_ms":0.6526328000745707,"token_p99_ms":0.6625225600782869,"disturbed":false,"peak_rss_mb":79.704064,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.135142999170057,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-4.282234579324722}','{"exact":null,"contains":null,"number":0.0,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":0.0,"perplexity":4.1678967265359,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":5,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[72,105]','[95,48,115]','[-1.568137764930725,-0.21893051266670227,-2.495166301727295]','[0.665,0.4178]',NULL,NULL);
INSERT INTO "trials" VALUES(3,'0eff034a-c010-4797-a162-2f339ee1a030',1,0,0,1,0,0,2,1,'ok',NULL,'b37eb03fdf19cfcf3753c4998842e609',2060826575,'length','a\0','{"total_ms":0.766094000027806,"ttft_ms":0.3253189997849404,"prefill_ms":0.29297899982339004,"sampling_ms":0.06492100055766059,"tokens_per_s":3915.968536355999,"decode_ms":0.44077500024286564,"ms_per_token":0.22038750012143282,"token_p50_ms":0.22038750012143282,"token_p95_ms":0.23752394999974058,"token_p99_ms":0.2390471899889235,"disturbed":false,"peak_rss_mb":79.7696,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.12278000031074043,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-3.1039411425590515}','{"exact":null,"contains":null,"number":0.0,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":0.0,"perplexity":2.814112812221787,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":5,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[72,105]','[97,92,48]','[-1.3514868021011353,-0.6346665024757385,-1.1177878379821777]','[0.2394,0.2013]',NULL,NULL);
INSERT INTO "trials" VALUES(4,'d9d31aa2-4919-4b00-863b-92d7295322fd',1,1,1,1,0,0,3,1,'ok',NULL,'b37eb03fdf19cfcf3753c4998842e609',454833009,'length','uOu','{"total_ms":17.922417001500435,"ttft_ms":0.4411549998621922,"prefill_ms":0.261750000390748,"sampling_ms":0.7167620005930075,"tokens_per_s":167.38813742302978,"decode_ms":17.481262001638243,"ms_per_token":8.740631000819121,"token_p50_ms":8.740631000819121,"token_p95_ms":16.10246090081091,"token_p99_ms":16.75684578081018,"disturbed":false,"peak_rss_mb":79.773696,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.11517499933688669,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-0.5557616129517555}','{"exact":null,"contains":null,"number":null,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":null,"perplexity":1.2035239411542418,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":5,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[89,111]','[117,79,117]','[-0.09500887989997864,-0.3405984044075012,-0.12015432864427567]','[16.9204,0.5608]','[{"token_ids":[117,79,117],"text":"uOu","score":-0.18525387098391852,"logprob":-0.5557616129517555,"finish_reason":"length"},{"token_ids":[117,111,117],"text":"uou","score":-1.059583177169164,"logprob":-3.178749531507492,"finish_reason":"length"}]','[[-1,117,"u",-0.09500887989997864,"continued"],[-1,34,"\"",-3.6201696693897247,"pruned"],[0,79,"O",-0.43560728430747986,"continued"],[0,111,"o",-2.6086152493953705,"continued"],[2,117,"u",-0.5557616129517555,"winner"],[3,117,"u",-3.178749531507492,"finished"]]');
INSERT INTO "trials" VALUES(5,'10353d4a-bf5c-4f1a-a09a-5163a02ced5d',1,1,1,1,0,1,3,1,'ok',NULL,'b37eb03fdf19cfcf3753c4998842e609',3926156762,'length','KX%','{"total_ms":14.392749999387888,"ttft_ms":13.29712999995536,"prefill_ms":12.87382800001069,"sampling_ms":0.8294409990412532,"tokens_per_s":208.4382762243204,"decode_ms":1.0956199994325289,"ms_per_token":0.5478099997162644,"token_p50_ms":0.5478099997162644,"token_p95_ms":0.676935699493697,"token_p99_ms":0.6884135394739133,"disturbed":false,"peak_rss_mb":79.814656,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.14805699993303278,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-3.2498924136161804}','{"exact":null,"contains":null,"number":null,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":null,"perplexity":2.954405573921587,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":13,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[89,111,10,117,79,117,10,66,121,101]','[75,88,37]','[-2.446427583694458,-0.16747063398361206,-0.6359941959381104]','[0.6913,0.4043]','[{"token_ids":[75,88,37],"text":"KX%","score":-1.0832974712053935,"logprob":-3.2498924136161804,"finish_reason":"length"},{"token_ids":[75,88,50],"text":"KX2","score":-1.3501988053321838,"logprob":-4.0505964159965515,"finish_reason":"length"}]','[[-1,112,"p",-2.2065083980560303,"continued"],[-1,75,"K",-2.446427583694458,"continued"],[1,88,"X",-2.61389821767807,"continued"],[0,37,"%",-3.5262588262557983,"pruned"],[2,37,"%",-3.2498924136161804,"winner"],[2,50,"2",-4.0505964159965515,"finished"]]');
INSERT INTO "trials" VALUES(6,'6143eb8e-95c1-4f93-a6ff-78b2f1186257',1,2,1,1,0,0,4,1,'ok',NULL,'f79b8517ca6867ea80399cde9d63f3c4',454833009,'length','u"u','{"total_ms":1.2831019994337112,"ttft_ms":0.5871289995411644,"prefill_ms":0.45606399999087444,"sampling_ms":0.3372309993210365,"tokens_per_s":2338.0838010727366,"decode_ms":0.6959729998925468,"ms_per_token":0.3479864999462734,"token_p50_ms":0.3479864999462734,"token_p95_ms":0.38583464975090465,"token_p99_ms":0.38919892973353853,"disturbed":false,"peak_rss_mb":79.814656,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.09961699925042922,"context_switches":0,"migrations":0,"n_tokens":3,"logprob":-4.963637202978134}','{"exact":null,"contains":null,"number":null,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":null,"perplexity":5.230703253460737,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":5,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[89,111]','[117,34,117]','[-0.09500887989997864,-3.7978175282478333,-1.0708107948303223]','[0.39,0.3059]',NULL,NULL);
INSERT INTO "trials" VALUES(7,'61aa810c-2d6c-41b5-89c7-0df8e7dc07e7',1,2,1,1,0,1,4,1,'failed','the plug-in sampler fickle failed: RuntimeError: no thanks',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(8,'719eb1ce-230b-4e3e-a69a-57138557a5a9',1,0,1,1,0,0,5,1,'ok',NULL,'b37eb03fdf19cfcf3753c4998842e609',454833009,'length','uOu','{"total_ms":9.276162000787735,"ttft_ms":0.5540669999390957,"prefill_ms":0.5000560004191357,"sampling_ms":0.15531999997620005,"tokens_per_s":323.409617010272,"decode_ms":8.72209500084864,"ms_per_token":4.36104750042432,"token_p50_ms":4.36104750042432,"token_p95_ms":7.9699399506353075,"token_p99_ms":8.290730390654062,"disturbed":false,"peak_rss_mb":79.814656,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.090720000116562,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-0.5557618364691734}','{"exact":null,"contains":null,"number":null,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":null,"perplexity":1.2035240308237665,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":5,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[89,111]','[117,79,117]','[-0.09500887989997864,-0.3405984044075012,-0.12015455216169357]','[8.3709,0.3512]',NULL,NULL);
INSERT INTO "trials" VALUES(9,'5f4cc8a8-8982-43c7-9f4f-a1c1228b9e54',1,0,1,1,0,1,5,1,'ok',NULL,'b37eb03fdf19cfcf3753c4998842e609',3926156762,'length','p%8','{"total_ms":6.373141000949545,"ttft_ms":0.6116960003055283,"prefill_ms":0.558296000235714,"sampling_ms":0.12898200020572403,"tokens_per_s":470.7255024724896,"decode_ms":5.7614450006440165,"ms_per_token":2.8807225003220083,"token_p50_ms":2.8807225003220083,"token_p95_ms":5.223830650220407,"token_p99_ms":5.432106930211376,"disturbed":false,"peak_rss_mb":79.818752,"rope_calls":0,"load_ms":21.94527699975879,"tokenize_ms":0.09645000045566121,"context_switches":1,"migrations":0,"n_tokens":3,"logprob":-4.8173205852508545}','{"exact":null,"contains":null,"number":null,"regex":null,"valid_json":null,"valid_python":null,"chrf":null,"correct":null,"perplexity":4.981711608223781,"rep_2":null,"rep_3":null,"rep_4":null,"diversity":null,"ends_in_loop":0.0,"longest_repeat":0.0,"echo":null}','{"resolved":{"revision":null,"quant":"f32","template":"raw","context":13,"kv_type":"f32","threads":1,"pinning":"none"},"thread_cpus":[[0,1]],"runtime_cpus":null,"rope_device":null,"forgotten_turns":0,"notes":["auto chose none: one worker within one cluster has little to gain from pins."],"score_errors":{}}','[89,111,10,117,79,117,10,66,121,101]','[112,37,56]','[-2.2065083980560303,-1.3197503089904785,-1.2910618782043457]','[5.4842,0.2773]',NULL,NULL);
CREATE TABLE votes (
	uuid TEXT NOT NULL, 
	"left" TEXT NOT NULL, 
	"right" TEXT NOT NULL, 
	winner TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	PRIMARY KEY (uuid), 
	FOREIGN KEY("left") REFERENCES trials (uuid) ON DELETE CASCADE, 
	FOREIGN KEY("right") REFERENCES trials (uuid) ON DELETE CASCADE
);
INSERT INTO "votes" VALUES('523a96c7-7f81-49ed-98f4-4308ee63f0b6','0eff034a-c010-4797-a162-2f339ee1a030','c5d68324-d5a7-4efa-91a0-0183c3b07224','left','2026-12-25T10:37:06+00:00');
CREATE INDEX ix_experiments_status ON experiments (status);
CREATE INDEX ix_trials_unit ON trials (experiment_id, unit);
CREATE INDEX ix_votes_left ON votes ("left");
CREATE INDEX ix_votes_right ON votes ("right");
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('experiments',2);
INSERT INTO "sqlite_sequence" VALUES('trials',9);
COMMIT;
